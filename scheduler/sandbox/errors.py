"""What can go wrong in the sandbox, in words fit to show to the user."""


class SandboxError(Exception):
    """A failure that needs no traceback."""


class MissingExtra(SandboxError):
    def __init__(self, package: str) -> None:
        super().__init__(
            f"the sandbox needs {package}, which comes with an optional extra: "
            "run `pip install '.[sandbox]'` in Berth's source folder"
        )


class ApiError(SandboxError):
    """The API server refused a request. `code` is the HTTP status, or 0 when no answer came."""

    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
        self.code = code
