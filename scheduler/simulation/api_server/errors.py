"""The API server's failures, and their form as a Status object."""

from typing import Any

_REASONS = {
    400: "BadRequest",
    403: "Forbidden",
    404: "NotFound",
    405: "MethodNotAllowed",
    409: "Conflict",
    410: "Expired",
    415: "UnsupportedMediaType",
    422: "Invalid",
    429: "TooManyRequests",
    500: "InternalError",
    503: "ServiceUnavailable",
    504: "Timeout",
}


class StatusError(Exception):
    def __init__(self, code: int, message: str, reason: str = "") -> None:
        """`reason` defaults to the usual one for `code`."""
        super().__init__(message)
        self.code = code
        self.reason = reason or _REASONS[code]

    def build_status(self) -> dict[str, Any]:
        header = {"apiVersion": "v1", "kind": "Status", "metadata": {}, "status": "Failure"}
        return header | {"message": str(self), "reason": self.reason, "code": self.code}
