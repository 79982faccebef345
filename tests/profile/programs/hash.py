"""Spends its time in OpenSSL's SHA-2."""

import hashlib

for _ in range(150):
    hashlib.sha256(bytes(1 << 20))
    hashlib.sha512(bytes(1 << 20))
