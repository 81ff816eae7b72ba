"""Measures how long the event loop stalls, and from a thread of its own says what is blocking it."""

import sys
import threading
import time
import traceback
from collections.abc import Callable
from types import FrameType

import structlog

from scheduler.framework.spec import Plugin
from scheduler.service.aligned_timer import wait_for_aligned_timer

# A stall that begins between two beats is counted from the second.
_BEAT_SECONDS = 0.05
_OBSERVE_SECONDS = 1
_CHECK_SECONDS = 0.5
# Counted rather than timed, so that a process that was frozen as a whole blames nothing.
_CHECKS_UNTIL_BLOCKED = 2

log = structlog.get_logger()


class Watchdog:
    def __init__(self, observe: Callable[[float], None]) -> None:
        """`observe` is given the longest stall of each second."""
        self._observe = observe
        self._loop_thread = threading.get_ident()
        self._missed = 0

    async def run(self) -> None:
        stop = threading.Event()
        threading.Thread(target=self._watch, args=[stop], name="watchdog", daemon=True).start()
        try:
            while True:
                self._observe(await self._longest_stall())
        finally:
            stop.set()

    async def _longest_stall(self) -> float:
        longest = 0.0
        began_at = now = time.monotonic()
        while now - began_at < _OBSERVE_SECONDS:
            self._missed = 0
            due_at = await wait_for_aligned_timer(_BEAT_SECONDS)
            now = time.monotonic()
            longest = max(longest, now - due_at)
        return longest

    def _watch(self, stop: threading.Event) -> None:
        while not stop.wait(_CHECK_SECONDS):
            self.check()

    def check(self) -> None:
        """Logs once for each stall."""
        if self._missed == _CHECKS_UNTIL_BLOCKED:
            frame = sys._current_frames()[self._loop_thread]
            at = f"{frame.f_code.co_filename}:{frame.f_lineno}"
            if plugin := _users_plugin(frame):
                log.error("a plugin is blocking the scheduler", plugin=plugin, at=at)
            else:
                log.warning("the event loop is blocked", at=at)
        self._missed += 1


def _users_plugin(innermost: FrameType) -> str:
    """Users' code is always called by an adapter's method, so the stack has that adapter as a `self`."""
    for frame, _ in traceback.walk_stack(innermost):
        if frame.f_globals.get("__package__") == "scheduler.sdk":
            adapter = frame.f_locals.get("self")
            if isinstance(adapter, Plugin):
                return adapter.name
    return ""
