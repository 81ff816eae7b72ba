"""Which servers get a nomination for a pod that waits, and the order of its writes."""

import pytest
from structlog.testing import capture_logs

from scheduler.engine.effects import ReportFailure, ReportWaiting
from scheduler.framework.interface import Reject, Wait
from scheduler.service.effects.reporter import Reporter
from scheduler.service.server_version import ServerVersion
from tests.support import make_node, make_pod
from tests.support.engine import built_in, edited
from tests.support.service import OK, Late, Script, ServiceHarness, at, refused

POD = at(1, make_pod("p"))


class Waiting(ServiceHarness):
    def __init__(self, *replies):
        self.answer = Wait(60)
        super().__init__(make_node("n"), POD, plugins=[built_in(permit=lambda *_: self.answer)])
        self.api = Script(*replies, then=OK)
        self.reporter = Reporter(self.engine, self.api, self.events, self.tasks)
        self.engine.nominate_waiting_pods(True)

    def step(self, answer):
        self.answer = answer
        self.wait(1)
        if isinstance(answer, Wait):
            self.engine.retry(POD["metadata"]["uid"], self.now, "Test")
        for effect in self.run():
            if isinstance(effect, ReportWaiting):
                self.reporter.nominate(effect.pod)
            elif isinstance(effect, ReportFailure):
                self.reporter.report(effect)

    def nominations(self):
        patches = (request.body for request in self.api.requests if request.method == "PATCH")
        return [
            (p["metadata"]["resourceVersion"], p["status"].get("nominatedNodeName", "-")) for p in patches
        ]


async def test_a_nomination_is_no_verdict():
    rig = Waiting()
    rig.step(Wait(60))
    await rig.settle()
    assert [request.body["status"] for request in rig.api.requests] == [{"nominatedNodeName": "n"}]
    assert (rig.event_reasons, rig.reporter.busy) == ([], False)


async def test_nothing_is_written_if_the_binding_goes_out_first():
    rig = Waiting()
    rig.step(Wait(60))
    rig.step(None)
    await rig.settle()
    assert rig.api.calls == []


async def test_a_failure_clears_a_nomination_that_the_watch_has_yet_to_show():
    rig = Waiting(Late(5, OK), refused(409), at(2, edited(POD, status={"nominatedNodeName": "n"})))
    rig.step(Wait(60))
    await rig.settle(1)
    rig.step(Reject("no"))
    await rig.settle(1)
    assert rig.nominations() == [("1", "n")]
    await rig.settle()
    assert rig.nominations() == [("1", "n"), ("1", None), ("2", None)]


async def test_a_second_failure_in_the_same_words_clears_it_too():
    rig = Waiting()
    for _ in range(2):
        for answer in (Wait(60), Reject("no")):
            rig.step(answer)
            await rig.settle(1)
        rig.put(edited(POD, status={"conditions": rig.api.requests[1].body["status"]["conditions"]}))
    assert [node for _, node in rig.nominations()] == ["n", None, "n", None]


@pytest.mark.parametrize(
    ("replies", "versions"),
    [
        ([refused(409), at(2, POD)], ["1", "2"]),
        ([refused(409), at(2, edited(POD, spec={"nodeName": "n"}))], ["1"]),
        ([refused(500)], ["1"]),
    ],
)
async def test_a_nomination_that_fails_costs_the_pod_nothing(replies, versions):
    rig = Waiting(*replies)
    rig.step(Wait(60))
    await rig.settle()
    assert (rig.nominations(), rig.engine.waiting) == ([(version, "n") for version in versions], 1)


def release(minor, **more):
    return {"major": "1", "minor": minor, **more}


@pytest.mark.parametrize(
    ("replies", "nominates", "warnings"),
    [
        ([release("34")], False, []),
        ([release("35+")], True, []),
        ([release("37")], True, []),
        ([release("38")], True, ["newer"]),
        ([release("38", emulationMajor="1", emulationMinor="34")], False, []),
        ([release("34"), release("38"), refused(503), release("38")], True, ["newer"]),
        ([refused(403)], False, ["cannot read"]),
        ([release("")], False, ["cannot read"]),
        ([refused(503), release("36")], True, ["cannot read"]),
    ],
)
async def test_the_servers_release_is_followed(replies, nominates, warnings):
    rig = ServiceHarness(make_node("n"), POD, plugins=[built_in(permit=lambda *_: Wait(60))])
    version = ServerVersion(Script(*replies, then=replies[-1]), rig.engine)
    with capture_logs() as logs:
        await version.check()
        rig.tasks.start(version.run(), "server version")
        await rig.settle(3600)
    assert bool(rig.effects(ReportWaiting)) == nominates
    assert len(logs) == len(warnings)
    assert all(words in line["event"] for words, line in zip(warnings, logs, strict=True))
