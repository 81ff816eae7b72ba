"""The token that the web page's data requires, and passing it to a browser without exposing it."""

import html
import re
import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import NamedTemporaryFile

from scheduler.config.documents import read_file
from scheduler.config.errors import ConfigError

# These characters need no escaping in a URL or a header.
_TOKEN = re.compile(rb"[A-Za-z0-9_-]{16,256}")
_MAX_FILE_BYTES = 2**20


def generate_token() -> str:
    return secrets.token_hex(24)


def read_token(path: Path) -> str:
    """Return the token in the file at `path`, which only its owner may read. Raises ConfigError."""
    token = read_file(path, _MAX_FILE_BYTES).strip()
    if path.stat().st_mode & (stat.S_IRGRP | stat.S_IROTH):
        raise ConfigError("", "is readable by other users; run `chmod 600` on it")
    if not _TOKEN.fullmatch(token):
        raise ConfigError("", "must contain one token of 16 to 256 letters, digits, '-' and '_'")
    return token.decode()


@contextmanager
def create_redirect_file(url: str) -> Iterator[str]:
    """Yield the `file:` URL of a temporary page, with mode 0600, that redirects to `url`.

    Every local user can read a browser's command line, so a URL with a token must not be an argument.
    """
    with NamedTemporaryFile("w", prefix="berth-ui-", suffix=".html") as file:
        file.write(f'<!doctype html><meta http-equiv="refresh" content="0;url={html.escape(url)}">\n')
        file.flush()
        yield Path(file.name).as_uri()
