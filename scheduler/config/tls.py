"""How Berth speaks TLS: to the API server, extenders and Prometheus, and through kopf."""

import ssl
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import override


def client_context(*, ca_file: str | None = None, ca_data: str = "", verify: bool = True) -> ssl.SSLContext:
    """`ca_data` is PEM. With no CA it trusts those of the system. Raises OSError if a CA cannot be used."""
    context = ssl.create_default_context(cafile=ca_file or None, cadata=ca_data or None)
    # Python 3.13 turned this on, and many clusters' older CAs do not meet it.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    # As in Go, a CA that we were given is trusted even if it is not a root.
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    if not verify:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    return context


@dataclass(frozen=True, slots=True)
class Pem:
    """Certificates or a key, given inline or else as a file."""

    data: bytes = field(default=b"", repr=False)
    file: str = ""

    def __bool__(self) -> bool:
        return bool(self.data or self.file)

    @override
    def __str__(self) -> str:
        return "given inline" if self.data else self.file

    def read(self) -> str:
        if not self:
            return ""
        # A bundle's comments may hold any characters, and the ssl module takes only ASCII.
        text = (self.data or Path(self.file).read_bytes()).decode("ascii", "ignore")
        if not text:
            # Taking it as no CA would trust the system's CAs instead.
            raise ValueError(f"{self} is empty")
        return text


class ClientTLS:
    """A context that follows its files as they are rotated. Raises OSError or ValueError."""

    context: ssl.SSLContext

    def __init__(self, *, authority: Pem, certificate: Pem, key: Pem, verify: bool) -> None:
        if bool(certificate) != bool(key):
            raise ValueError("a client certificate and its key must be given together")
        self.certificate = certificate
        self._authority = authority
        self._key = key
        self._verify = verify
        self._texts: tuple[str, str, str] | None = None
        self.refresh()

    def refresh(self) -> None:
        """Read the files again. Connections are pooled by context, so it is replaced only if they changed."""
        texts = (self._authority.read(), self.certificate.read(), self._key.read())
        if texts == self._texts:
            return
        authority, certificate, key = texts
        try:
            context = client_context(ca_data=authority, verify=self._verify)
        except ssl.SSLError as error:
            raise ValueError(f"the CA {self._authority} is not a certificate in PEM form") from error
        try:
            if certificate:
                self._identify(context, f"{certificate}\n{key}")
        except ssl.SSLError as error:
            raise ValueError(
                f"the client certificate {self.certificate} and its key are not an unencrypted PEM pair"
            ) from error
        self.context = context
        self._texts = texts

    def _identify(self, context: ssl.SSLContext, pair: str) -> None:
        # With no password given, OpenSSL would ask at the terminal for that of an encrypted key.
        if not self.certificate.data and not self._key.data:
            context.load_cert_chain(self.certificate.file, self._key.file, password="")
            return
        # The ssl module reads a client certificate only from a file.
        with tempfile.NamedTemporaryFile("w") as file:
            file.write(pair)
            file.flush()
            context.load_cert_chain(file.name, password="")
