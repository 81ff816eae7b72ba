"""Carries out the effects that go to extenders. No call holds up a pod that does not need it."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable

import structlog
from msgspec import Raw

from scheduler.engine.effects import AskAboutNodes, AskAboutVictims, BindPod
from scheduler.engine.engine import Engine
from scheduler.framework.extender import (
    Answer,
    Extender,
    ExtenderError,
    Failure,
    NodeVerdicts,
    VictimVerdicts,
)
from scheduler.kube.client import Client
from scheduler.kube.errors import ApiError
from scheduler.kube.work_queue import WorkQueue
from scheduler.kube.writer import Permission
from scheduler.service.effects.binder import Binder
from scheduler.service.effects.pod_status import read_pod
from scheduler.service.extenders.calls import CallFailed, Calls, Originals
from scheduler.service.tasks import Tasks

# An extender scores from 0 to 10, a plugin from 0 to 100.
_SCALE = 10
_MAX_BINDS = 16
# An extender's Binding cannot be fenced as ours can, so one in doubt keeps its room for this many timeouts.
_DOUBT_TIMEOUTS = 6
_REREAD_TLS_SECONDS = 2

log = structlog.get_logger()


class Extenders:
    def __init__(
        self,
        engine: Engine,
        originals: Originals,
        client: Client,
        binder: Binder,
        permission: Permission,
        tasks: Tasks,
        done: Callable[[], None],
    ) -> None:
        self.binding = 0
        self.calls = Calls(originals)
        self._engine = engine
        self._originals = originals
        self._client = client
        self._binder = binder
        self._permission = permission
        self._tasks = tasks
        self._done = done
        self.queue = WorkQueue("extender bind", self._bind, _MAX_BINDS, tasks.start)
        for extender in originals.extenders:
            if extender.tls:
                tasks.start(_follow_certificates(extender), "extender certificates")

    def ask(self, effect: AskAboutNodes | AskAboutVictims) -> None:
        self._tasks.start(self._ask(effect), "extenders")

    def bind(self, effect: BindPod) -> None:
        self.binding += 1
        self.queue.submit(effect.pod.namespace, effect)

    async def _ask(self, effect: AskAboutNodes | AskAboutVictims) -> None:
        answer: Answer = ExtenderError("the pod changed during its attempt")
        try:
            if (pod := self._originals.pods.get(effect.pod.uid)) is not None:
                answer = await (
                    self._nodes(effect, pod)
                    if isinstance(effect, AskAboutNodes)
                    else self._victims(effect, pod)
                )
        except CallFailed as error:
            answer = ExtenderError(str(error))
        self._engine.answer(effect.pod.uid, answer)
        self._done()

    async def _nodes(self, effect: AskAboutNodes, pod: Raw) -> NodeVerdicts:
        nodes = list(effect.nodes)
        failures: dict[str, Failure] = {}
        for extender in effect.extenders:
            if extender.filter_verb and nodes:
                try:
                    nodes, failed = await self.calls.filter(extender, pod, nodes)
                    failures = failed | failures
                except CallFailed as error:
                    _ignore(error, extender.ignorable)
        scores: Counter[str] = Counter()

        async def prioritize(extender: Extender) -> None:
            try:
                for node, score in await self.calls.prioritize(extender, pod, nodes):
                    scores[node] += score * extender.weight * _SCALE
            except CallFailed as error:
                _ignore(error, ignorable=True)

        if len(nodes) > 1:
            await asyncio.gather(*(prioritize(e) for e in effect.extenders if e.prioritize_verb))
        return NodeVerdicts(frozenset(nodes), failures, scores)

    async def _victims(self, effect: AskAboutVictims, pod: Raw) -> VictimVerdicts:
        candidates = effect.candidates
        for extender in effect.extenders:
            try:
                if candidates:
                    chosen = await self.calls.preempt(extender, pod, candidates)
                    candidates = {node: victims for node, victims in chosen.items() if node in candidates}
            except CallFailed as error:
                _ignore(error, extender.ignorable)
        return VictimVerdicts(candidates)

    async def _bind(self, effect: BindPod) -> None:
        extender = effect.extender
        assert extender is not None
        try:
            if self._permission() <= 0:
                raise CallFailed(extender, extender.bind_verb, "this replica does not hold the lease")
            await self.calls.bind(extender, effect.pod, effect.node)
            # Success counts only once the pod shows it: one that is not bound would stay assumed for ever.
            failure = CallFailed(
                extender, extender.bind_verb, "reported success, but the pod is not bound", settled=False
            )
        except CallFailed as error:
            failure = error
        # Waiting for the outcome can take long, and must not hold up the next call.
        self._tasks.start(self._conclude(effect, extender, failure), "extender bind outcome")

    async def _conclude(self, effect: BindPod, extender: Extender, failure: CallFailed) -> None:
        """`failure` is reported if the pod turns out not to be bound."""
        try:
            node = await self._outcome(effect, 0 if failure.settled else _DOUBT_TIMEOUTS * extender.timeout)
            if node == effect.node:
                self._binder.succeeded(effect)
            elif node == "":
                self._binder.failed(effect, str(failure))
        finally:
            self.binding -= 1
            self._done()

    async def _outcome(self, effect: BindPod, wait_seconds: float) -> str | None:
        """The pod's node, empty if it still has none after `wait_seconds` seconds, or None if it is gone."""
        cluster = self._engine.cluster
        uid = effect.pod.uid
        deadline = time.monotonic() + wait_seconds
        pause = 0.02
        while uid in cluster.assumed:
            if time.monotonic() >= deadline:
                try:
                    pod = await read_pod(self._client, effect.pod)
                    return pod.node_name if pod else None
                except ApiError:
                    pass
            await asyncio.sleep(pause)
            pause = min(2 * pause, 1)
        return cluster.pods[uid].node_name if uid in cluster.pods else None


async def _follow_certificates(extender: Extender) -> None:
    """Files that are half rotated or broken leave the last good ones in use."""
    problem = ""
    while True:
        await asyncio.sleep(_REREAD_TLS_SECONDS)
        try:
            await asyncio.to_thread(extender.tls.refresh)
            problem = ""
        except (OSError, ValueError) as error:
            if str(error) != problem:
                log.warning("cannot reload an extender's tlsConfig", extender=extender.name, error=str(error))
            problem = str(error)


def _ignore(error: CallFailed, ignorable: bool) -> None:
    if not ignorable:
        raise error
    log.warning("going on without an extender", error=str(error))
