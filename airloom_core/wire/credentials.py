"""The token and the TLS certificate that close a run to outsiders."""

import ipaddress
import re
import secrets
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Self

from airloom_core.errors import BadInput

TLS_NAME = "airloom"
_FILES = {"token": "token", "certificate": "certificate.pem", "key": "key.pem"}


@dataclass(frozen=True)
class Credentials:
    """A token alone serves on loopback. With a certificate, links are TLS and may leave the machine."""

    token: str = field(default_factory=lambda: secrets.token_urlsafe(32), repr=False)
    certificate: str = field(default="", repr=False)
    key: str = field(default="", repr=False)

    @classmethod
    def with_tls(cls) -> Self:
        """Fresh credentials. The certificate signs itself and names no address, so it serves on any machine."""
        certificate, key = issue_certificate(TLS_NAME, [TLS_NAME])
        return cls(certificate=certificate, key=key)

    def save(self, folder: Path) -> None:
        """Write a new folder that only its owner can read. It appears whole or not at all."""
        try:
            folder.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
                draft = Path(scratch, "draft")
                draft.mkdir(0o700)
                for attribute, name in _FILES.items():
                    (draft / name).touch(0o600)
                    (draft / name).write_text(getattr(self, attribute))
                draft.rename(folder)
        except OSError as error:
            raise BadInput(f"cannot make credentials in {folder}: {error.strerror}") from None

    @classmethod
    def load(cls, folder: Path, *, serving: bool) -> Self:
        """Read a folder. Only a node that is `serving` needs the key."""
        needed = {attribute: name for attribute, name in _FILES.items() if serving or attribute != "key"}
        try:
            texts = {
                attribute: (folder / name).read_text("latin-1").strip() for attribute, name in needed.items()
            }
        except OSError as error:
            raise BadInput(f"{error.filename}: {error.strerror}; `airloom credentials` makes it") from None
        if not re.fullmatch(r"[!-~]{16,1024}", texts["token"]) or not _is_certificate(folder, serving):
            raise BadInput(f"{folder} holds a damaged file; make new credentials with `airloom credentials`")
        return cls(**texts)

    def check_reach(self, address: str) -> None:
        """Refuse to carry the token off loopback in the clear."""
        if not self.certificate and not is_loopback(address):
            raise BadInput(f"{address} is not a loopback address, so it needs TLS: see `airloom credentials`")


def issue_certificate(
    name: str, hosts: Sequence[str], authority: str = "", authority_key: str = ""
) -> tuple[str, str]:
    """A certificate for host names and addresses, and its key, as PEM. One for no hosts is an authority.

    It signs itself, unless an authority's certificate and key are given.
    """
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    def alternative_name(host: str) -> x509.GeneralName:
        try:
            return x509.IPAddress(ipaddress.ip_address(host))
        except ValueError:
            return x509.DNSName(host)

    key = ec.generate_private_key(ec.SECP256R1())
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
    issuer = x509.load_pem_x509_certificate(authority.encode()).subject if authority else subject
    signer = serialization.load_pem_private_key(authority_key.encode(), None) if authority else key
    assert isinstance(signer, ec.EllipticCurvePrivateKey)
    purpose = (
        x509.SubjectAlternativeName(map(alternative_name, hosts)) if hosts else x509.BasicConstraints(True, 0)
    )
    now = datetime.now(UTC)
    certificate = (
        x509.CertificateBuilder(issuer, subject, key.public_key(), x509.random_serial_number())
        .not_valid_before(now - timedelta(days=1))
        .not_valid_after(now + timedelta(days=3650))
        .add_extension(purpose, critical=not hosts)
        .sign(signer, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return certificate.public_bytes(pem).decode(), private.decode()


def _is_certificate(folder: Path, with_key: bool) -> bool:
    import ssl

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    certificate = folder / _FILES["certificate"]
    try:
        context.load_verify_locations(certificate)
        if with_key:
            context.load_cert_chain(certificate, folder / _FILES["key"], password="")
    except ssl.SSLError:
        return False
    return True


def split_address(address: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":")
    if not host or not port.isdecimal() or int(port) > 65535:
        raise BadInput(f"{address!r} is not an address; write HOST:PORT, such as 127.0.0.1:7070")
    return host, int(port)


def is_loopback(address: str) -> bool:
    host = split_address(address)[0].strip("[]")
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
