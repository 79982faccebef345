"""Keeps the interpreter and several of its C modules busy for some seconds of CPU time."""

import json
import re
import sys
import time
import zlib

rows = [{"id": number, "name": f"row {number}"} for number in range(2000)]
while time.process_time() < float(sys.argv[1]):
    text = json.dumps(sorted(rows, key=lambda row: row["name"]))
    re.sub(r"\d+", lambda match: str(int(match[0]) ** 3), text)
    json.loads(zlib.decompress(zlib.compress(text.encode())))
