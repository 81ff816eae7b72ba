"""Progress goes to standard error, so that standard output holds only the report."""

import sys
import time

_STARTED = time.monotonic()
_shown_at = 0.0


def say(text):
    global _shown_at
    _shown_at = time.monotonic()
    minutes, seconds = divmod(int(_shown_at - _STARTED), 60)
    print(f"[{minutes:2}:{seconds:02}] {text}", file=sys.stderr, flush=True)


def tick(text):
    """Say it only after a silence."""
    if time.monotonic() - _shown_at >= 5:
        say(f"    {text}")
