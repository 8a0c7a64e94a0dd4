"""Hashing a file of any size. The caller chooses the algorithm, as stored digests must stay as they are."""

from pathlib import Path
from typing import Protocol

_BLOCK_BYTES = 1 << 20


class Hash(Protocol):
    """A hash object of `hashlib` or `xxhash`."""

    def update(self, data: bytes, /) -> None: ...

    def hexdigest(self) -> str: ...


def hash_file(path: Path, digest: Hash) -> Hash:
    """Add the file's bytes to `digest`, and return `digest`."""
    with path.open("rb") as file:
        while block := file.read(_BLOCK_BYTES):
            digest.update(block)
    return digest
