"""The sandbox's throwaway certificate authority, serving certificate and administrator's token."""

import secrets
from pathlib import Path

from scheduler.sandbox.errors import MissingExtra


class Credentials:
    def __init__(self, directory: Path) -> None:
        try:
            import trustme
        except ImportError as error:
            raise MissingExtra("trustme") from error

        self._directory = directory
        self._authority = trustme.CA()
        self.ca_file = directory / "ca.crt"
        self._authority.cert_pem.write_to_path(self.ca_file)
        self.cert_file, self.key_file = self.issue("localhost")
        self.token = secrets.token_hex(16)
        self.token_file = directory / "tokens.csv"
        self.token_file.write_text(f"{self.token},admin,admin,system:masters\n")

    def issue(self, user: str, group: str | None = None) -> tuple[Path, Path]:
        """A certificate file and its key file, good for serving on loopback and for signing in as `user`."""
        leaf = self._authority.issue_cert("127.0.0.1", "localhost", common_name=user, organization_name=group)
        stem = self._directory / secrets.token_hex(4)
        cert_file = stem.with_suffix(".crt")
        key_file = stem.with_suffix(".key")
        leaf.cert_chain_pems[0].write_to_path(cert_file)
        leaf.private_key_pem.write_to_path(key_file)
        return cert_file, key_file
