"""The web page of `berth ui`, and its read-only HTTP server."""
