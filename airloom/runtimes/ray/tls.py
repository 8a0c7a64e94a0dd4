"""Certificates for Ray's own links, over which a run's credentials, data and code reach other machines.

    python -m airloom.runtimes.ray.tls AUTHORITY FOLDER ADDRESS

writes this machine's certificate to FOLDER, signed by the authority in AUTHORITY, which is made if it is missing.
"""

import sys
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

_PEM = serialization.Encoding.PEM


def _name(text: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, text)])


_AUTHORITY = _name("Airloom cluster")


def _issue(
    folder: Path, subject: x509.Name, extension: x509.ExtensionType, signer: ec.EllipticCurvePrivateKey | None
) -> None:
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    period = now - timedelta(days=1), now + timedelta(days=3650)
    certificate = (
        x509.CertificateBuilder(_AUTHORITY, subject, key.public_key(), x509.random_serial_number(), *period)
        .add_extension(extension, critical=signer is None)
        .sign(signer or key, hashes.SHA256())
    )
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    (folder / "key.pem").touch(0o600)
    (folder / "key.pem").write_bytes(
        key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    (folder / "certificate.pem").write_bytes(certificate.public_bytes(_PEM))


def certify(authority: Path, folder: Path, address: str) -> None:
    if not (authority / "certificate.pem").exists():
        _issue(authority, _AUTHORITY, x509.BasicConstraints(ca=True, path_length=0), None)
    signer = serialization.load_pem_private_key((authority / "key.pem").read_bytes(), None)
    assert isinstance(signer, ec.EllipticCurvePrivateKey)
    addresses = [x509.IPAddress(ip_address(text)) for text in (address, "127.0.0.1", "::1")]
    _issue(
        folder, _name(address), x509.SubjectAlternativeName([*addresses, x509.DNSName("localhost")]), signer
    )


if __name__ == "__main__":
    certify(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3])
