"""An asyncio event loop for one simulated process. Any number of them share one `VirtualClock`."""

import asyncio
from collections import deque
from collections.abc import Callable
from contextvars import Context
from typing import Any, override

from scheduler.simulation.clock import VirtualClock
from scheduler.simulation.network import Host


class SimulatedEventLoop(asyncio.BaseEventLoop):
    """`VirtualClock.advance` runs it. Its connections lead to the simulated network, whatever the address."""

    def __init__(self, clock: VirtualClock, host: Host) -> None:
        super().__init__()
        self._clock = clock
        self._host = host
        self._handles: deque[asyncio.Handle] = deque()
        self._is_scheduled = False
        self._is_suspended = False

    def suspend(self) -> None:
        """Run no callback until `resume`, as after SIGSTOP. Timers and received data accumulate."""
        self._is_suspended = True

    def resume(self) -> None:
        self._is_suspended = False
        self._schedule_iteration()

    @override
    def time(self) -> float:
        return self._clock.now

    @override
    def call_soon[*Ts](
        self, callback: Callable[[*Ts], object], *args: *Ts, context: Context | None = None
    ) -> asyncio.Handle:
        handle = asyncio.Handle(callback, args, self, context)
        self._enqueue_handle(handle)
        return handle

    @override
    def call_at[*Ts](
        self, when: float, callback: Callable[[*Ts], object], *args: *Ts, context: Context | None = None
    ) -> asyncio.TimerHandle:
        handle = asyncio.TimerHandle(when, callback, args, self, context)
        self._clock.call_at(when, self._enqueue_handle, handle)
        return handle

    @override
    async def create_connection(  # type: ignore[override]
        self, protocol_factory: Callable[[], asyncio.Protocol], *address: Any, **options: Any
    ) -> tuple[asyncio.Transport, asyncio.Protocol]:
        protocol = protocol_factory()
        return self._host.connect(self, protocol), protocol

    def _enqueue_handle(self, handle: asyncio.Handle) -> None:
        if not handle.cancelled():
            self._handles.append(handle)
            self._schedule_iteration()

    def _schedule_iteration(self) -> None:
        if not self._is_scheduled:
            self._is_scheduled = True
            self._clock.call_at(self._clock.now, self._run_iteration)

    def _run_iteration(self) -> None:
        """As in asyncio, the callbacks that an iteration schedules run in the next one."""
        self._is_scheduled = False
        if self._is_suspended or self.is_closed():
            return
        asyncio._set_running_loop(self)
        try:
            for _ in range(len(self._handles)):
                handle = self._handles.popleft()
                if not handle.cancelled():
                    handle._run()
        finally:
            asyncio._set_running_loop(None)
