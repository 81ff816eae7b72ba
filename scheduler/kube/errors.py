"""How a request can fail. For a write, what matters is whether it can still take effect."""

from contextlib import suppress
from typing import override

import msgspec


class ApiError(Exception):
    """The message is fit for a log line, or for the condition of a pod in the request's namespace."""

    # 0 if no answer came.
    status = 0
    retry_after = 0.0
    # The reasons in the Status's `details.causes`. Unlike its message, they are meant for programs.
    causes: tuple[str, ...] = ()

    @property
    def settled(self) -> bool:
        """Whether the request certainly had no effect."""
        return True

    @property
    def redacted_message(self) -> str:
        """The outcome without the server's text, which can name any object in the request's namespace."""
        if "DisruptionBudget" in self.causes:
            return "a PodDisruptionBudget forbids it"
        return f"the API server answered HTTP {self.status}" if self.status else "the request got no answer"


class NotSent(ApiError):
    """The request never left."""


class NoAnswer(ApiError):
    """The request left, and no answer came."""

    @property
    @override
    def settled(self) -> bool:
        return False


class Refused(ApiError):
    """The server answered with an error."""

    def __init__(self, status: int, body: bytes, retry_after: str = "") -> None:
        try:
            message = str(msgspec.json.decode(body)["message"])
        except msgspec.DecodeError, KeyError, TypeError:
            message = f"HTTP {status}: {body[:200].decode(errors='replace').strip()}"
        super().__init__(message[:2000])
        self.status = status
        with suppress(msgspec.DecodeError, KeyError, TypeError):
            self.causes = tuple(cause["reason"] for cause in msgspec.json.decode(body)["details"]["causes"])
        self.retry_after = min(float(retry_after), 60) if retry_after.isdecimal() else 0.0

    @property
    @override
    def settled(self) -> bool:
        # A timeout or a server error can come after the write was committed, or before it is.
        return self.status < 500 and self.status != 408


class CredentialsError(Exception):
    """The kubeconfig or service account cannot be used."""
