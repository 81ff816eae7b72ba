import asyncio

import pytest

from scheduler.service.watch_sync_probe import touch_pending_pod
from tests.support import make_node, make_pod
from tests.support.service import OK, Late, Script, ServiceHarness, at, refused


class Witnessing(ServiceHarness):
    def __init__(self, *pods, reply=OK, leading=True):
        super().__init__(make_node("n"), *pods)
        self.api, self.leading, self.proven = Script(reply), leading, False
        self.task = asyncio.create_task(
            touch_pending_pod(self.engine, self.api, lambda: self.leading, lambda: self.proven)
        )


async def test_it_writes_once_to_a_pod_of_ours_and_only_if_that_is_unchanged():
    rig = Witnessing(make_pod("running", node="n"), make_pod("theirs", schedulerName="other"))
    await rig.settle(1)
    assert rig.api.requests == []

    rig.put(at(7, make_pod("ours")), make_pod("next"))
    await rig.settle(1)
    (request,) = rig.api.requests
    assert request.path.endswith("/pods/ours/status")
    assert request.body["metadata"]["resourceVersion"] == "7"
    assert "reason" not in request.body["status"]["conditions"][0]
    assert rig.task.result() is None


async def test_a_standby_writes_nothing_and_stops_looking_once_there_is_proof():
    rig = Witnessing(make_pod("ours"), leading=False)
    await rig.settle(1)
    rig.proven = True
    await rig.settle(1)
    assert (rig.api.requests, rig.task.done()) == ([], True)


@pytest.mark.parametrize("reply", [refused(403), refused(409), Late(30, OK)])
async def test_a_write_that_is_refused_or_slow_is_given_up(reply):
    rig = Witnessing(make_pod("ours"), reply=reply)
    await rig.settle(1.1)
    assert rig.task.result() is None


async def test_with_only_a_gated_pod_it_leaves_the_proof_to_a_list_at_once():
    rig = Witnessing(make_pod("gated", schedulingGates=[{"name": "wait"}]))
    await rig.settle(0.1)
    assert (rig.api.requests, rig.task.done()) == ([], True)
