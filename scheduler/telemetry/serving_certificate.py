"""TLS for the metrics port: a self-signed certificate, or the user's files, reloaded when they change."""

import os
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

import structlog

# No client can verify a self-signed certificate, so it only has to outlive the process.
_SELF_SIGNED_LIFETIME = timedelta(days=3650)

log = structlog.get_logger()


class CertificateLoadError(Exception):
    """The certificate file or the key file cannot be used."""


def create_self_signed_context() -> ssl.SSLContext:
    """Return a server context with a new key, which is never written to disk."""
    # Imported here, so that `berth run` without TLS does not pay for it.
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes
    from cryptography.hazmat.primitives.asymmetric import ec
    from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "berth")])
    now = datetime.now(UTC)
    certificate = x509.CertificateBuilder(
        issuer_name=name,
        subject_name=name,
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=now - timedelta(hours=1),
        not_valid_after=now + _SELF_SIGNED_LIFETIME,
    ).sign(key, hashes.SHA256())
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    with (
        _open_pipe(certificate.public_bytes(Encoding.PEM)) as certificate_path,
        _open_pipe(key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())) as key_path,
    ):
        context.load_cert_chain(certificate_path, key_path)
    return context


@contextmanager
def _open_pipe(data: bytes) -> Iterator[str]:
    """Yield a path that reads as `data`, which must fit a pipe's buffer.

    The ssl module loads keys only from paths, and the container may have no writable directory.
    """
    read_descriptor, write_descriptor = os.pipe()
    with open(read_descriptor, "rb"):
        with open(write_descriptor, "wb") as writer:
            writer.write(data)
        yield f"/dev/fd/{read_descriptor}"


def create_reloading_context(certificate_file: Path, key_file: Path) -> ssl.SSLContext:
    """Return a server context that serves the files' latest valid contents. Raises CertificateLoadError."""
    signature = _get_signature(certificate_file, key_file)
    initial = current = _load_context(certificate_file, key_file)

    def select_context(connection: ssl.SSLObject | ssl.SSLSocket, *_: object) -> None:
        nonlocal signature, current
        if (latest := _get_signature(certificate_file, key_file)) != signature:
            signature = latest
            try:
                current = _load_context(certificate_file, key_file)
            except CertificateLoadError as error:
                log.error("cannot reload the serving certificate", error=str(error))
        connection.context = current

    # OpenSSL calls this for every handshake, whether or not the client sends a server name.
    initial.sni_callback = select_context
    return initial


def _get_signature(*paths: Path) -> list[tuple[int, int, int]] | None:
    """Return a value that changes when a file is rewritten or replaced, or None if one is missing."""
    try:
        return [(stat.st_ino, stat.st_mtime_ns, stat.st_size) for stat in map(os.stat, paths)]
    except OSError:
        return None


def _load_context(certificate_file: Path, key_file: Path) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        # With no password given, OpenSSL would prompt for that of an encrypted key.
        context.load_cert_chain(certificate_file, key_file, password="")
    except OSError as error:
        reason = "not a matching, unencrypted PEM pair" if isinstance(error, ssl.SSLError) else error.strerror
        raise CertificateLoadError(
            f"cannot load the certificate {certificate_file} and the key {key_file}: {reason}"
        ) from error
    return context
