"""Proves that the watch on pods has caught up, by making an event for it to show.

The other proof is a list of every pod from etcd, which takes seconds in a large cluster.
"""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from scheduler.engine.queue.states import QUEUED, State
from scheduler.engine.reader import EngineReader
from scheduler.kube.errors import ApiError
from scheduler.kube.timestamps import timestamp
from scheduler.kube.writer import Writer
from scheduler.model.pod import PodInfo
from scheduler.service.effects.pod_status import patch_status

_TO_BE_TRIED = QUEUED - {State.GATED}
_LOOK_SECONDS = 0.02
# A slow webhook in the pod's namespace must not hold up the others for longer.
_WRITE_SECONDS = 1


async def touch_pending_pod(
    engine: EngineReader, writer: Writer, is_leading: Callable[[], bool], is_proven: Callable[[], bool]
) -> None:
    """Returns once the proof has come by itself, or a pod waits for it and all that can be tried has been.

    The write says only that the pod is not scheduled yet, and its Binding replaces that condition.
    """
    while not is_proven():
        if is_leading() and any(engine.pending()):
            ready = (pod for pod, state in engine.pending() if state in _TO_BE_TRIED and not pod.terminating)
            if pod := next(ready, None):
                await _touch(writer, pod)
            return
        await asyncio.sleep(_LOOK_SECONDS)


async def _touch(writer: Writer, pod: PodInfo) -> None:
    condition = {"type": "PodScheduled", "status": "False", "lastProbeTime": timestamp()}
    if pod.not_scheduled is None:
        condition["lastTransitionTime"] = condition["lastProbeTime"]
    with suppress(ApiError, TimeoutError):
        async with asyncio.timeout(_WRITE_SECONDS):
            await patch_status(writer, pod, {"conditions": [condition]})
