"""Make this machine's certificate for Ray's own links: `certify.py AUTHORITY FOLDER ADDRESS...`.

The authority's folder is made if it is missing, as it is on a new head.
"""

import sys
from pathlib import Path

from airloom_core.wire.credentials import issue_certificate

authority, folder = map(Path, sys.argv[1:3])
FILES = "certificate.pem", "key.pem"


def save(place: Path, texts: tuple[str, str]) -> None:
    place.mkdir(mode=0o700, parents=True, exist_ok=True)
    for name, text in zip(FILES, texts, strict=True):
        (place / name).touch(0o600)
        (place / name).write_text(text)


if not (authority / "key.pem").exists():
    save(authority, issue_certificate("Airloom cluster", []))
signer = [(authority / name).read_text() for name in FILES]
save(folder, issue_certificate(sys.argv[3], [*sys.argv[3:], "127.0.0.1", "::1", "localhost"], *signer))
