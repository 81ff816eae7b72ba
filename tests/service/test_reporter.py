import time

import pytest

from scheduler.engine.effects import BindPod, ReportFailure
from scheduler.framework.failure import SchedulingFailure
from scheduler.service.effects.reporter import Reporter
from tests.support import make_node, make_pod
from tests.support.engine import bound, edited
from tests.support.in_process import parse_object
from tests.support.service import OK, Late, Script, ServiceHarness, at, refused

POD = at(1, make_pod("p", cpu="1"))


def showing(message):
    condition = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": message}
    return edited(POD, status={"conditions": [condition]})


class Reporting(ServiceHarness):
    def __init__(self, *replies, then=OK, objects=(POD,)):
        super().__init__(*objects)
        self.api = Script(*replies, then=then)
        self.reporter = Reporter(self.engine, self.api, self.events, self.tasks)

    def report(self, message, pod=POD, *, error=False):
        self.reporter.report(ReportFailure(parse_object(pod), SchedulingFailure(message, error=error), "", 0))

    def statuses(self):
        return [request.body["status"] for request in self.api.requests if request.method == "PATCH"]

    def messages(self):
        return [status["conditions"][0]["message"] for status in self.statuses()]

    async def tick(self):
        self.reporter.tick(time.monotonic())
        await self.settle(0.01)


async def test_a_first_report_sets_the_condition_and_records_an_event():
    rig = Reporting()
    (failure,) = rig.effects(ReportFailure)
    rig.reporter.report(failure)
    assert rig.reporter.busy
    await rig.settle()
    assert (rig.messages(), rig.event_reasons) == ([failure.message], ["FailedScheduling"])
    assert rig.api.requests[0].body["metadata"]["resourceVersion"] == "1"
    assert not rig.reporter.busy


async def test_a_verdict_that_the_pod_shows_already_is_only_counted():
    pod = showing("full")
    rig = Reporting(objects=[pod])
    for _ in range(4):
        rig.report("full", pod)
        await rig.settle(1)
    assert (rig.api.calls, rig.event_reasons) == ([], ["FailedScheduling", "series"])


async def test_a_pods_writes_go_one_at_a_time_and_only_the_latest_counts():
    rig = Reporting(Late(2, OK))
    rig.report("first")
    await rig.settle(1)
    rig.report("second", error=True)
    rig.report("third")
    await rig.settle(0.5)
    assert rig.messages() == ["first"]
    await rig.settle()
    assert rig.messages() == ["first", "third"]


async def test_at_most_16_writes_are_in_flight():
    pods = [make_pod(f"p{i}") for i in range(20)]
    rig = Reporting(then=Late(2, OK), objects=pods)
    for pod in pods:
        rig.report("full", pod)
    await rig.settle(1)
    assert len(rig.api.requests) == 16
    await rig.settle()
    assert len(rig.api.requests) == 20


async def test_rewordings_are_rationed_but_a_new_reason_is_not():
    pods = [make_pod(f"p{i}") for i in range(80)]
    rig = Reporting(objects=pods)
    await rig.tick()
    for message in ("old", "new"):
        for pod in pods:
            rig.report(message, pod)
        await rig.settle(0.5)
    assert (rig.messages().count("old"), rig.messages().count("new")) == (80, 50)
    rig.report("broken", pods[-1], error=True)
    await rig.settle(0.01)
    assert rig.messages()[-1] == "broken"
    await rig.tick()
    assert rig.messages().count("new") == 60


async def test_a_rewording_that_comes_during_a_write_is_rationed_too():
    rig = Reporting(then=Late(1, OK))
    for i in range(100):
        rig.report(f"wording {i}")
        await rig.settle(0.99)
    assert len(rig.messages()) == 1 + 50


async def test_a_pod_that_was_placed_meanwhile_is_not_reported():
    rig = Reporting()
    rig.report("full")
    rig.put(make_node("n"))
    assert rig.effects(BindPod)
    await rig.settle()
    assert (rig.api.calls, rig.event_reasons) == ([], [])


@pytest.mark.parametrize("shown", [("conditions", "nominatedNodeName"), ("conditions",)])
async def test_a_nomination_is_written_and_then_cleared_even_before_the_watch_shows_it(shown):
    node = make_node("n", cpu="1")
    pod = edited(POD, spec={"priority": 10})
    rig = Reporting(objects=[node, make_pod("victim", cpu="1", node="n"), pod])
    rig.reporter.report(*rig.effects(ReportFailure))
    await rig.settle()
    rig.put(edited(pod, status={field: rig.statuses()[0][field] for field in shown}))
    rig.delete(node)
    (cleared,) = rig.engine.take_effects()
    rig.reporter.clear_nomination(cleared.pod)
    await rig.settle()
    assert rig.statuses()[0]["nominatedNodeName"] == "n"
    assert rig.statuses()[1:] == [{"nominatedNodeName": None}]


async def test_another_schedulers_nomination_is_cleared_whatever_its_version():
    rig = Reporting()
    theirs = parse_object(make_pod("theirs", schedulerName="other"))
    rig.reporter.clear_nomination(theirs)
    await rig.settle()
    (request,) = rig.api.requests
    assert request.body == {"metadata": {"uid": theirs.uid}, "status": {"nominatedNodeName": None}}


async def test_after_a_conflict_the_fresh_version_is_patched():
    rig = Reporting(refused(409), at(2, POD))
    rig.report("full")
    await rig.settle()
    assert rig.api.calls == ["PATCH status", "GET p", "PATCH status"]
    assert rig.api.requests[-1].body["metadata"]["resourceVersion"] == "2"


@pytest.mark.parametrize("fresh", [bound(POD, "n"), refused(404), showing("full")])
async def test_after_a_conflict_a_pod_that_is_bound_gone_or_up_to_date_is_left_alone(fresh):
    rig = Reporting(refused(409), fresh)
    rig.report("full")
    await rig.settle()
    assert rig.api.calls == ["PATCH status", "GET p"]


@pytest.mark.parametrize(("status", "tries"), [(500, 1 + 50), (403, 1 + 50), (404, 1), (422, 1)])
async def test_a_failure_that_may_pass_is_retried_within_the_ration(status, tries):
    rig = Reporting(then=refused(status))
    rig.report("full")
    await rig.settle()
    assert (len(rig.api.requests), rig.event_reasons) == (tries, ["FailedScheduling"])


async def test_namespaces_take_turns_at_the_ration():
    crowd = [make_pod(f"p{i}", namespace="crowd") for i in range(200)]
    rig = Reporting(objects=[*crowd, POD])
    for message in ("old", "new"):
        for pod in (*crowd, POD):
            rig.report(message, pod)
        await rig.settle(0.5)
    await rig.tick()
    assert sum("/default/" in request.path for request in rig.api.requests) == 2
    assert rig.messages().count("new") == 100
