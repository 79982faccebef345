"""These tests borrow the subjects of the folders that they put under strain."""

import sys
from pathlib import Path

FOLDERS = "symbols", "profile", "targets/minidump"
sys.path += [str(Path(__file__).resolve().parents[1] / name) for name in FOLDERS]
