"""Fixtures for the tests that drive compilers, peers and the unspool command."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent / "support"))
