"""Independent random streams named by what they are for."""

import hashlib


def derive_seed(*parts: object) -> int:
    """A 63-bit seed that depends on every part, in order. Bytes count by content."""
    digest = hashlib.blake2b(digest_size=8)
    for part in parts:
        digest.update(part if isinstance(part, bytes) else f"{part}\0".encode())
    return int.from_bytes(digest.digest()) >> 1
