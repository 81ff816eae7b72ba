"""The live scheduler: check rights, sync, take the lease, schedule, and hand over cleanly."""

import asyncio
import math
import signal
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import aclosing
from functools import partial
from urllib.parse import urlsplit

import structlog
from prometheus_client import Metric, generate_latest

from scheduler.engine.contention.fences import PROPAGATION_SECONDS
from scheduler.engine.effects import Effect, SetFence
from scheduler.engine.engine import Engine
from scheduler.engine.reader import EngineReader
from scheduler.kube.client import Client
from scheduler.kube.deferral import Deferrals
from scheduler.kube.informer import Informer
from scheduler.kube.lease import Lease
from scheduler.kube.writer import MAX_TIMEOUT
from scheduler.model.kind import Object
from scheduler.model.kinds import NODE, POD
from scheduler.model.pod import PodInfo
from scheduler.plugins.families import KINDS, STORED
from scheduler.plugins.quota.kinds import ELASTIC_QUOTA
from scheduler.service import gauges, rights
from scheduler.service.dispatcher import Dispatcher
from scheduler.service.dump import dump_on_demand
from scheduler.service.environment import Environment
from scheduler.service.gang_members import GangMembers
from scheduler.service.group_status import PluginsStatus, VolcanoStatus
from scheduler.service.live_profiles import LiveProfiles
from scheduler.service.load.pollers import LoadPollers
from scheduler.service.loop import SchedulingLoop
from scheduler.service.memory import release_memory
from scheduler.service.metrics_auth import MetricsAuthorizer
from scheduler.service.problems import RunningPodProblems
from scheduler.service.quota_status import QuotaStatus
from scheduler.service.server_version import ServerVersion
from scheduler.service.settings import Settings
from scheduler.service.tasks import Tasks
from scheduler.service.watch_sync_probe import touch_pending_pod
from scheduler.service.watchdog import Watchdog
from scheduler.telemetry import probes
from scheduler.telemetry.logs import Output
from scheduler.telemetry.metrics import Metrics

# Together they stay within a pod's default 30 s of grace.
_DRAIN_SECONDS = 15
_FLUSH_SECONDS = 3
_UNFENCE_SECONDS = 8
# A bind causes a watch event, so this much silence after one means that the watch has stalled.
_STALL_SECONDS = 5
_MAX_HELD_BACK = 1000
_CATCH_UP_SECONDS = 1

log = structlog.get_logger()


class Service:
    def __init__(self, settings: Settings, environment: Environment) -> None:
        config = settings.config
        self._settings = settings
        self._create_operator = environment.create_operator
        self._problems = RunningPodProblems()
        self._exit: asyncio.Future[int] = asyncio.get_running_loop().create_future()
        self._synced = asyncio.Event()
        self._leading = False
        # Plugins can fail on pods that a standby queues, and only the leader may report that.
        self._held_back: deque[Effect] = deque(maxlen=_MAX_HELD_BACK)
        self._tasks = Tasks(self._crashed)
        self._metrics = Metrics(urlsplit(settings.credentials.server).netloc.rpartition("@")[2])
        self._client = Client(settings.source, settings.credentials, self._observe, environment.connector)
        election = settings.election
        self._lease = Lease(self._client, election, environment.identity) if election else None
        self._rights = rights.Rights(self._client, rights.required(KINDS, settings))
        self._engine = Engine(
            config.profiles,
            STORED,
            backoff=config.backoff,
            seed=environment.engine_seed,
            record_decisions=settings.record_decisions,
            fence_owner=settings.fence_owner,
        )
        self._engine.set_wall_clock(time.time(), time.monotonic())
        self._deferrals = Deferrals()
        self._loop = SchedulingLoop(self._engine, self._metrics, self._may_schedule, self._deferrals)
        self._dispatcher = self._loop.dispatcher = Dispatcher(
            self._engine,
            self._client,
            self._permission,
            config,
            self._tasks,
            self._metrics,
            self._loop.wake,
        )
        # Extenders are sent whole pods and nodes, which the cache does not keep.
        taps = dict.fromkeys((POD, NODE), self._dispatcher.originals.tap) if config.registry.extenders else {}
        enabled = {ELASTIC_QUOTA: lambda: self._engine.cluster.teams is not None}
        self._informers = {
            kind: Informer(
                self._client,
                kind,
                self,
                self._loop.wake,
                tap=taps.get(kind),
                enabled=enabled.get(kind),
                deferrals=self._deferrals if kind in (POD, NODE) else None,
                sync_probe=self._sync_probe if kind is POD else None,
            )
            for kind in KINDS
        }
        self._pods = self._informers[POD]
        self._nodes = self._informers[NODE]
        self._optional = [informer for kind, informer in self._informers.items() if kind.optional]
        pollers = LoadPollers(self._client, self._engine, self._tasks)
        self._profiles = LiveProfiles(
            settings,
            self._engine,
            self._dispatcher.writer,
            self._metrics,
            pollers,
            self._informers[ELASTIC_QUOTA].reconsider,
        )
        self._metrics.on_scrape(pollers.metrics)
        self._members = GangMembers(self._engine, self._client, self._tasks)
        self._group_statuses = [
            keeper(self._engine, self._dispatcher.writer, self._members)
            for keeper in (PluginsStatus, VolcanoStatus)
        ]
        self._quota_status = QuotaStatus(self._engine, self._dispatcher.writer, self._dispatcher.events)
        self._metrics.on_scrape(self._gauges)

    @property
    def engine(self) -> EngineReader:
        return self._engine

    async def run(self, output: Output) -> int:
        """Run the replica with the signal handlers, port and threads of a process, and return the exit code.

        Raises OSError if the port cannot be opened.
        """
        settings = self._settings
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, self.stop, 0)
        dump_requested = asyncio.Event()
        asyncio.get_running_loop().add_signal_handler(signal.SIGUSR2, dump_requested.set)
        self._metrics.on_scrape(partial(gauges.output_metrics, output))
        authorize_token = MetricsAuthorizer(self._client).authorize_token
        secure = probes.SecureServing(settings.tls_context, authorize_token) if settings.tls_context else None
        async with (
            aclosing(self),
            probes.serve(settings.bind_address, settings.port, self.scrape_metrics, self._obstacles, secure),
        ):
            log.info("starting", server=settings.credentials.server, profiles=list(self._engine.profiles))
            self._tasks.start(Watchdog(self._metrics.loop_lag.observe).run(), "watchdog")
            self._tasks.start(dump_on_demand(self._engine, dump_requested, output.stderr), "dump")
            self._tasks.start(self._client.keep_credentials_fresh(), "credentials")
            self._tasks.start(release_memory(self._synced), "memory")
            return await self.run_replica()

    async def run_replica(self) -> int:
        """Sync, lead and hand over, and return the exit code. The caller must then call `aclose`."""
        self._tasks.start(self._rights.run(), "rights")
        leadership = self._tasks.start(self._sync_and_lead(), "leadership")
        code = await self._exit
        if code == 0:
            await self._hand_over(leadership)
        return code

    async def aclose(self) -> None:
        self._leading = False
        self._dispatcher.binder.report_bound()
        await self._tasks.cancel_all()
        await self._dispatcher.close()
        await self._client.close()

    def upsert(self, obj: Object, now: float) -> None:
        if isinstance(obj, PodInfo):
            self._members.pod_changed(obj)
            if not obj.node_name:
                for informer in self._optional:
                    # The CRD may have come a moment ago, and a pod placed without its kind cannot be moved.
                    if informer.absent and (needed_by := informer.kind.needed_by) and needed_by(obj):
                        informer.recheck()
            elif obj.coarse_terms is not None:
                self._problems.notice(obj)
        self._engine.upsert(obj, now)
        if not self._leading:
            self._held_back += self._engine.take_effects()

    def delete(self, obj: Object, now: float) -> None:
        if isinstance(obj, PodInfo):
            self._members.pod_left(obj, now)
        self._engine.delete(obj, now)

    async def _sync(self) -> None:
        """It asks for much at once, since the API server may be far away."""
        permitted = self._rights.granted
        for informer in self._informers.values():
            self._tasks.start(informer.run(permitted), f"informer {informer.kind.resource}")
        self._tasks.start(self._loop.tick(), "ticks")
        self._tasks.start(self._dispatcher.writer.warm_up(), "first connection")
        calibration = self._tasks.start(self._dispatcher.window.calibrate(), "calibration")
        await permitted.wait()
        self._tasks.start(self._profiles.run(self._create_operator), "profiles")
        version = ServerVersion(self._client, self._engine)
        await version.check()
        self._tasks.start(version.run(), "server version")
        await calibration
        # It does nothing unless the first found the API server away, or came before the rights did.
        await self._dispatcher.window.calibrate()
        self._tasks.start(self._dispatcher.window.run(), "window")
        await _until(lambda: not self._unsynced())

    async def _sync_probe(self) -> None:
        writer = self._dispatcher.writer
        await touch_pending_pod(self._engine, writer, lambda: self._leading, lambda: self._pods.current)

    async def _sync_and_lead(self) -> None:
        await self._sync()
        self._synced.set()
        log.info("synced", nodes=len(self._engine.cluster), pods=len(self._engine.cluster.pods))
        if self._lease is not None:
            handed_over = await self._lease.acquire()
            log.info("took the lease", identity=self._lease.identity)
            await self._deferrals.release()
            # The last leader's final binds must be in the cache before we add any.
            if handed_over is None or not self._pods.has_seen(handed_over):
                self._pods.reconnect()
                self._nodes.reconnect()
            # So must its allocations. Only pods with claims wait for that: this pause spares them a refusal.
            late = [i for i in self._optional if i.kind.must_catch_up and not (i.absent or i.problem)]
            for informer in late:
                informer.reconnect()
            await _until(lambda: all(informer.current for informer in late), _CATCH_UP_SECONDS)
        self._leading = True
        while self._held_back:
            self._dispatcher.carry_out(self._held_back.popleft())
        self._profiles.lead()
        self._tasks.start(self._loop.run(), "scheduling")
        self._tasks.start(self._watch_for_stalls(), "stalls")
        self._tasks.start(self._members.run(), "gang members")
        for keeper in self._group_statuses:
            self._tasks.start(keeper.run(self._create_operator), "PodGroup status")
        self._tasks.start(self._quota_status.run(self._create_operator), "ElasticQuota status")
        if self._lease is not None:
            log.error("lost the lease", why=await self._lease.hold())
            self.stop(1)

    async def _hand_over(self, leadership: asyncio.Task[None]) -> None:
        log.info("stopping")
        dispatcher = self._dispatcher
        cluster = self._engine.cluster
        # Letting the Lease expire would be no safer against a Binding that has been in doubt for longer.
        horizon = max(MAX_TIMEOUT, self._lease.election.lease_duration if self._lease else 0)
        drained = await _until(
            lambda: not dispatcher.changing_the_cluster(time.monotonic() - horizon), _DRAIN_SECONDS
        )
        # Once our own watch has shown the binds, the API server can show them to the next leader too.
        await _until(
            lambda: not dispatcher.reporting and len(cluster.assumed) <= self._engine.waiting, _FLUSH_SECONDS
        )
        if self._leading and drained:
            await self._remove_fences()
        leadership.cancel()
        await asyncio.wait([leadership])
        if self._lease is not None and self._leading and drained:
            # A leader that never caught up cannot vouch for those before it.
            vouches = self._pods.current and len(cluster.assumed) <= self._engine.waiting
            version = self._pods.changed_at
            await self._lease.release(int(version) if vouches and version.isdecimal() else None)

    async def _remove_fences(self) -> None:
        """There may be no next leader. If there is one, it sets again those that it needs."""
        if nodes := self._engine.get_fenced_nodes():
            # Other schedulers must see our last Bindings first.
            await asyncio.sleep(PROPAGATION_SECONDS)
            fences = self._dispatcher.fences
            for node in nodes:
                fences.submit(SetFence(node, self._settings.fence_owner, is_present=False))
            await _until(lambda: not fences.queue.unfinished, _UNFENCE_SECONDS)

    async def _watch_for_stalls(self) -> None:
        while True:
            await asyncio.sleep(1)
            unconfirmed = len(self._engine.cluster.assumed) - self._engine.waiting - self._dispatcher.binding
            if (
                unconfirmed > 0
                and self._pods.current
                and time.monotonic() - self._pods.heard_at > _STALL_SECONDS
            ):
                heard_at = self._pods.heard_at
                await asyncio.sleep(1)
                if self._pods.heard_at == heard_at:
                    log.warning("the pod watch has stalled")
                    for informer in self._informers.values():
                        informer.reconnect()

    def _permission(self) -> float:
        if not self._leading:
            return 0
        return math.inf if self._lease is None else self._lease.permission()

    def _may_schedule(self) -> bool:
        informed = (
            self._pods.current and self._nodes.current and not any(i.rechecking for i in self._optional)
        )
        return informed and not self._exit.done() and self._permission() > 0

    def _unsynced(self) -> list[str]:
        waiting = [
            i.problem or f"{i.kind.resource} not synced" for i in self._informers.values() if not i.synced
        ]
        return (
            waiting if self._profiles.synced else [*waiting, self._profiles.problem or "profiles not synced"]
        )

    def _obstacles(self) -> list[str]:
        """Ready means able to take over. It does not mean leader, or a rollout would never finish."""
        return ["stopping"] if self._exit.done() else self._rights.obstacles or self._unsynced()

    def _observe(self, method: str, status: int) -> None:
        self._metrics.request(method, status)
        if status == 403:
            self._rights.doubt()

    async def scrape_metrics(self) -> bytes:
        await self._deferrals.release()
        self._dispatcher.binder.report_bound()
        return generate_latest(self._metrics.registry)

    def _gauges(self) -> Iterator[Metric]:
        yield from gauges.engine_metrics(self._engine)
        yield from gauges.gang_metrics(self._engine, self._group_statuses, leading=self._leading)
        yield from gauges.device_metrics(self._engine)
        yield from gauges.team_metrics(
            self._engine, self._dispatcher.evictor.reclaimed, leading=self._leading
        )
        yield from gauges.write_metrics(self._dispatcher)
        yield from gauges.informer_metrics(self._informers.values())
        name = self._lease.election.name if self._lease else ""
        leader = {name: float(self._permission() > 0)}
        yield gauges.family(
            "leader_election_master_status", "1 while this replica schedules.", "name", leader
        )

    def stop(self, code: int) -> None:
        """With `code` 0, a leader drains its writes and releases the Lease before it exits."""
        if not self._exit.done():
            self._exit.set_result(code)

    def _crashed(self, task: str, error: BaseException) -> None:
        log.critical("internal error", task=task, exc_info=error)
        self.stop(1)


async def _until(condition: Callable[[], bool], seconds: float = math.inf) -> bool:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() >= deadline:
            return False
        await asyncio.sleep(0.01)
    return True
