"""One `berth run` process in the simulation: a real `Service` on an event loop of its own."""

import math
from functools import partial
from types import SimpleNamespace

from scheduler.kube.credentials import Credentials, Source
from scheduler.kube.lease import Election
from scheduler.service.dump import dump_cache
from scheduler.service.environment import Environment
from scheduler.service.service import Service
from scheduler.service.settings import Settings
from scheduler.simulation.connector import EventLoopConnector
from scheduler.simulation.controllers.operator import SimulatedOperator
from scheduler.simulation.event_loop import SimulatedEventLoop
from scheduler.simulation.network import Host

ELECTION = Election("berth-system", "berth", lease_duration=8, renew_deadline=5, retry_period=2)
_CREDENTIALS = Credentials(
    server="http://api-server.invalid",
    tls=None,
    tls_server_name=None,
    proxy=None,
    headers=(),
    namespace=ELECTION.namespace,
    context=None,
    renew_at=math.inf,
    refreshed=lambda: _CREDENTIALS,
)


class Replica:
    def __init__(self, name, network, store, build_config, rng):
        self.name = name
        self.host = Host(network, name, latency_seconds=rng.choice([0.0005, 0.002, 0.02]))
        self.loop = SimulatedEventLoop(network.clock, self.host)
        # The contexts of the exceptions that reached the event loop.
        self.unhandled_errors = []
        self.loop.set_exception_handler(lambda _, context: self.unhandled_errors.append(context))
        self.service = None
        self.is_killed = False
        # A cancellation from then on would leave the Service's session open.
        self._is_closing = False
        self.task = self.loop.create_task(self._run(store, build_config, rng.getrandbits(32)))

    def terminate(self):
        """SIGTERM."""
        self.loop.call_soon(lambda: self.service.stop(0))

    def kill(self):
        """SIGKILL. The coroutines still unwind, but nothing that they send leaves the host."""
        self.is_killed = True
        self.host.is_connected = False
        self.loop.call_soon(lambda: self._is_closing or self.task.cancel())
        self.loop.resume()

    def dump_cache(self):
        """SIGUSR2. The records go to the log."""
        task = self.loop.create_task(dump_cache(self.service.engine, SimpleNamespace(crowded=False)))
        while not task.done():
            self.host.network.clock.advance(0.001)
        task.result()

    async def _run(self, store, build_config, engine_seed):
        settings = Settings(
            config=build_config(),
            source=Source(),
            credentials=_CREDENTIALS,
            election=ELECTION,
            bind_address="",
            port=0,
            release=None,
            allow_default_scheduler=False,
            record_decisions=True,
        )
        environment = Environment(
            connector=EventLoopConnector(),
            create_operator=partial(SimulatedOperator, store),
            identity=self.name,
            engine_seed=engine_seed,
        )
        self.service = Service(settings, environment)
        try:
            return await self.service.run_replica()
        finally:
            self._is_closing = True
            await self.service.aclose()
