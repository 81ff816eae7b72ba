"""Checks of the addresses that users give, so that a bad one is refused where it is read."""

from urllib.parse import urlsplit


def is_host(text: str) -> bool:
    try:
        # Sockets and TLS encode a name this way, and raise UnicodeError for an empty or overlong label.
        return bool(text.encode("idna")) and text.isprintable() and " " not in text
    except UnicodeError:
        return False


def is_http_url(text: str) -> bool:
    try:
        url = urlsplit(text)
        return (
            url.scheme in ("http", "https")
            and is_host(url.hostname or "")
            and url.port != 0
            and text.isprintable()
        )
    except ValueError:
        return False
