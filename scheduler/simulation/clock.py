"""Virtual time: a queue of callbacks, ordered by due time and then by the order of scheduling."""

import heapq
import itertools
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any
from unittest.mock import patch

# The Unix time at which the monotonic time is 0.
_EPOCH_SECONDS = 1_800_000_000


class VirtualClock:
    """Time advances to the next callback, and by `read_cost_seconds` at each read through `time`.

    The read cost models computation: with it, time slices end and busy loops terminate.
    """

    def __init__(self, read_cost_seconds: float = 1e-6) -> None:
        # Monotonic seconds. Reading this attribute costs no time.
        self.now = 1000.0
        self._read_cost_seconds = read_cost_seconds
        self._heap: list[tuple[float, int, Callable[..., object], tuple[Any, ...]]] = []
        self._sequence = itertools.count()

    def call_at[*Ts](self, due_time: float, callback: Callable[[*Ts], object], *arguments: *Ts) -> None:
        heapq.heappush(self._heap, (due_time, next(self._sequence), callback, arguments))

    def call_later[*Ts](self, delay: float, callback: Callable[[*Ts], object], *arguments: *Ts) -> None:
        self.call_at(self.now + delay, callback, *arguments)

    def advance(self, seconds: float) -> None:
        """Run every callback that is due within `seconds`, including those that the callbacks schedule."""
        deadline, heap = self.now + seconds, self._heap
        while heap and heap[0][0] <= deadline:
            due_time, _, callback, arguments = heapq.heappop(heap)
            self.now = max(self.now, due_time)
            callback(*arguments)
        self.now = max(self.now, deadline)

    def format_timestamp(self, offset_seconds: float = 0) -> str:
        """Return the wall-clock time plus `offset_seconds`, in the API's format."""
        moment = datetime.fromtimestamp(_EPOCH_SECONDS + self.now + offset_seconds, UTC)
        return moment.strftime("%Y-%m-%dT%H:%M:%SZ")

    @contextmanager
    def replace_system_clock(self) -> Iterator[None]:
        """Make the clocks and `sleep` of the `time` module virtual, for the calling thread only."""
        owner = threading.get_ident()

        def select_by_thread(name: str, virtual: Callable[..., object]) -> Callable[..., object]:
            real = getattr(time, name)
            return lambda *arguments: (virtual if threading.get_ident() == owner else real)(*arguments)

        functions: dict[str, Callable[..., object]] = {
            "monotonic": self._read_monotonic,
            "perf_counter": self._read_monotonic,
            "clock_gettime": lambda _clock_id: self._read_monotonic(),
            "time": lambda: _EPOCH_SECONDS + self._read_monotonic(),
            "time_ns": lambda: _EPOCH_SECONDS * 10**9 + int(self._read_monotonic() * 1e9),
            "sleep": self._block,
        }
        replacements: dict[str, Any] = {name: select_by_thread(name, f) for name, f in functions.items()}
        with patch.multiple(time, **replacements):
            yield

    def _read_monotonic(self) -> float:
        self.now += self._read_cost_seconds
        return self.now

    def _block(self, seconds: float) -> None:
        self.now += seconds
