"""The status of PodGroups, and the members that it is worked out from."""

import time

import pytest

from scheduler.controller.pod_groups import differs, plugins_status, volcano_status
from scheduler.model.pod import parse_pod
from scheduler.plugins.gangs.members import FINISHED_POD, Member
from scheduler.plugins.gangs.objects import FinishedMember
from scheduler.service.gang_members import LINGER_SECONDS, GangMembers
from scheduler.service.group_status import PluginsStatus
from tests.support import make_pod
from tests.support.engine import TERMINATING, edited
from tests.support.engine_cluster import running_gang, slots
from tests.support.gangs import SIZE, make_group, make_members
from tests.support.service import OK, Script, ServiceHarness

JOB = {
    "ownerReferences": [
        {"apiVersion": "batch/v1", "kind": "Job", "name": "j", "uid": "1", "controller": True}
    ]
}
PHASES = {"p": "Pending", "b": "Pending", "r": "Running", "s": "Succeeded", "f": "Failed"}


def pods(letters, metadata=JOB):
    """A letter for each member's phase. b is bound, and not yet running."""
    return [
        make_members(
            "g", 1, start=i, node=letter != "p" and "n", status={"phase": PHASES[letter]}, metadata=metadata
        )[0]
        for i, letter in enumerate(letters)
    ]


def members(letters, metadata=JOB):
    return [Member.of(pod, pod.gang) for pod in map(parse_pod, pods(letters, metadata))]


@pytest.mark.parametrize(
    ("letters", "of_a_job", "of_bare_pods", "volcano"),
    [
        ("", "Pending", "Pending", "Inqueue"),
        ("p", "Pending", "Pending", "Inqueue"),
        ("pp", "Scheduling", "Scheduling", "Inqueue"),
        ("bb", "Scheduling", "Scheduling", "Running"),
        ("rr", "Running", "Running", "Running"),
        ("rf", "Scheduling", "Failed", "Unknown"),
        ("rfp", "Scheduling", "Scheduling", "Unknown"),
        ("rs", "Running", "Running", "Running"),
        ("sf", "Failed", "Failed", "Inqueue"),
        ("f", "Failed", "Pending", "Inqueue"),
        ("ssp", "Running", "Running", "Running"),
        ("ssf", "Finished", "Finished", "Completed"),
    ],
)
def test_the_phase_of_a_gang_of_two(letters, of_a_job, of_bare_pods, volcano):
    assert plugins_status({}, 2, members(letters))["phase"] == of_a_job
    assert plugins_status({}, 2, members(letters, {}))["phase"] == of_bare_pods
    assert volcano_status({}, 2, members(letters))["phase"] == volcano


def test_volcanos_status_has_only_the_fields_of_its_crd_and_keeps_its_outcome():
    wanted = volcano_status({}, 2, members("rr"))
    assert wanted == {"phase": "Running", "running": 2, "succeeded": 0, "failed": 0}
    assert not differs({"phase": "Running", "running": 2}, wanted)
    assert volcano_status({"phase": "Completed"}, 2, []) == {}


@pytest.mark.parametrize(("letters", "is_kept"), [("s", True), ("sf", True), ("sp", False)])
def test_success_is_kept_while_the_pods_are_deleted_but_not_for_the_next_run(letters, is_kept):
    assert (plugins_status({"phase": "Finished"}, 2, members(letters)) == {}) == is_kept
    assert (volcano_status({"phase": "Completed"}, 2, members(letters)) == {}) == is_kept


class Keeping(ServiceHarness):
    """The list of finished pods is empty, and its watch silent. Tests hand those pods over themselves."""

    def __init__(self, *objects):
        super().__init__(*objects)
        self.api = Script({"metadata": {"resourceVersion": "1"}, "items": []})
        self.members = GangMembers(self.engine, self.api, self.tasks)

    def finish(self, pod):
        self.members.upsert(FINISHED_POD.parse(pod), time.monotonic())


async def test_a_member_counts_once_on_its_way_from_one_watch_to_the_other():
    rig, (pod,) = Keeping(), pods("r")
    rig.members.pod_changed(parse_pod(pod))
    rig.members.pod_left(parse_pod(pod), time.monotonic())
    assert [member.phase for member in rig.members.of("default/g")] == ["Running"]
    rig.finish(edited(pod, status={"phase": "Succeeded"}))
    assert [member.phase for member in rig.members.of("default/g")] == ["Succeeded"]
    rig.finish(make_pod("g-0", status={"phase": "Failed"}))
    rig.tasks.start(rig.members.run(), "members")
    await rig.settle(1)
    assert (rig.members.of("default/g"), rig.engine.cluster.objects.all(FinishedMember)) == ([], {})


async def test_a_member_that_exits_well_on_being_deleted_has_its_room_held():
    group, lost, other = running_gang("g", "n0", "n1")
    rig = Keeping(*slots(2), group, lost, other)
    rig.engine.delete(parse_pod(lost), time.monotonic())
    rig.finish(edited(lost, metadata=TERMINATING, status={"phase": "Succeeded"}))
    assert rig.engine.count_reservations()["replacement"] == 1


async def test_a_phase_that_puts_a_member_in_both_watches_is_harmless():
    rig, pod = Keeping(), edited(*pods("p"), status={"phase": "Odd"})
    rig.members.pod_changed(parse_pod(pod))
    rig.finish(pod)
    rig.members.delete(FINISHED_POD.parse(pod), time.monotonic())
    rig.members.pod_left(parse_pod(pod), time.monotonic())
    rig.members._expire(time.monotonic() + 1)
    assert rig.members.of("default/g") == []


@pytest.mark.parametrize(("scheduler", "lists"), [("berth", 1), ("other", 0)])
async def test_finished_pods_are_watched_only_while_we_have_gangs(scheduler, lists):
    rig = Keeping()
    pod = make_pod("p", schedulerName=scheduler, metadata=JOB | {"annotations": {SIZE: "2"}})
    rig.tasks.start(rig.members.run(), "members")
    await rig.settle(5)
    assert rig.api.calls == []
    rig.members.pod_changed(parse_pod(pod))
    await rig.settle(1)
    assert rig.api.calls.count("GET pods") == lists
    rig.members.pod_left(parse_pod(pod), time.monotonic())
    await rig.settle(LINGER_SECONDS + 2)
    assert not rig.members.current


@pytest.mark.parametrize(
    ("is_retried", "phases"), [(True, ["Scheduling"]), (False, ["Scheduling", "Failed"])]
)
async def test_a_group_with_no_member_left_fails_only_once_no_retry_has_come(is_retried, phases):
    rig, api = Keeping(make_group("g", 2)), Script(then=OK)
    keeper = PluginsStatus(rig.engine, api, rig.members)
    *finished, retry = pods("sfp")
    for pod in finished:
        rig.finish(pod)
    await keeper._round()
    await rig.settle(80)
    await keeper._round()
    if is_retried:
        rig.members.pod_changed(parse_pod(retry))
    await rig.settle(20)
    await keeper._round()
    written = [request.body["status"]["phase"] for request in api.requests if request.method == "PATCH"]
    assert written == phases
