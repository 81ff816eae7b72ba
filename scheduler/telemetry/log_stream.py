"""Standard output or error, behind a bounded buffer, so that a reader that has stopped holds nothing up."""

import io
import os
import select
import threading
import time
from collections.abc import Callable
from typing import Any, override

_MAX_BYTES = 4 * 2**20
_BYTES_PER_WRITE = 2**14
# Waking for each line would cost more CPU than making it does.
_GATHER_SECONDS = 0.02


class NonBlockingLogStream(io.BufferedIOBase):
    """A thread does the writing. While the buffer is full, whatever is written is dropped whole."""

    def __init__(self, descriptor: int, report_loss: Callable[[int], None]) -> None:
        """`report_loss` is told how many lines were dropped, once there is room again."""
        # Lines, since the start.
        self.dropped = 0
        self._descriptor = descriptor
        self._report_loss = report_loss
        self._unreported = 0
        self._waiting: list[bytes] = []
        # The bytes that wait or are being written.
        self._backlog = 0
        self._changed = threading.Condition()
        threading.Thread(target=self._run, name="output", daemon=True).start()

    @property
    def crowded(self) -> bool:
        """Until it is, a write of any size is taken."""
        return self._backlog >= _MAX_BYTES // 2

    @override
    def writable(self) -> bool:
        return True

    @override
    def fileno(self) -> int:
        return self._descriptor

    @override
    def isatty(self) -> bool:
        return os.isatty(self._descriptor)

    @override
    def close(self) -> None:
        """It stays open, since a wrapper that is thrown away would close it for everybody."""

    @override
    def write(self, data: Any, /) -> int:
        chunk = bytes(data)
        with self._changed:
            if self._backlog >= _MAX_BYTES:
                lines = max(1, chunk.count(b"\n"))
                self.dropped += lines
                self._unreported += lines
            else:
                self._waiting.append(chunk)
                self._backlog += len(chunk)
                self._changed.notify_all()
        return len(chunk)

    def drain(self, timeout: float, seconds: float) -> bool:
        """Wait up to `seconds` for all to be written, unless the reader takes nothing for `timeout`."""
        deadline = time.monotonic() + seconds
        with self._changed:
            while self._backlog or self._unreported:
                if not self._changed.wait(timeout) or time.monotonic() >= deadline:
                    return False
        return True

    def _run(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting)
                batch, self._waiting = self._waiting, []
            self._write_out(b"".join(batch))
            if (lost := self._unreported) and not self.crowded:
                # Outside our lock: a thread that is logging holds the logger's lock and waits for ours.
                self._report_loss(lost)
                with self._changed:
                    self._unreported -= lost
                    self._changed.notify_all()
            time.sleep(_GATHER_SECONDS)

    def _write_out(self, data: bytes) -> None:
        start = 0
        while start < len(data):
            piece = data[start : start + _BYTES_PER_WRITE]
            lost = 0
            try:
                written = os.write(self._descriptor, piece)
            except BlockingIOError:
                select.select([], [self._descriptor], [])
                continue
            except OSError:
                # The reader has gone, or the disk is full. A line about it would go the same way.
                written = len(piece)
                lost = piece.count(b"\n")
            start += written
            with self._changed:
                self.dropped += lost
                self._backlog -= written
                self._changed.notify_all()
