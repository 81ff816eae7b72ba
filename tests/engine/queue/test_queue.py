"""When pods get their turn."""

import pytest

from scheduler.engine.effects import ReportSkipped
from scheduler.framework.interface import Reject
from tests.support import make_node, make_pod
from tests.support.engine import (
    TERMINATING,
    ZONE,
    EngineHarness,
    away_from,
    bound,
    built_in,
    configure,
    edited,
    namespace,
    near,
    pod_term,
    replicas,
    service,
    spread,
    with_args,
)


def refused(pod, *objects, **options):
    harness = EngineHarness(*objects, pod, **options)
    assert harness.outcomes() == [("p", None)]
    return harness


def test_priority_goes_first_and_then_arrival():
    priorities = {"d": -1, "b": 0, "a": 7, "c": 0}
    harness = EngineHarness(
        make_node("n"), *(make_pod(name, priority=value) for name, value in priorities.items())
    )
    assert [name for name, _ in harness.outcomes()] == list("abcd")


def test_an_assumed_pod_holds_its_room_for_as_long_as_it_takes():
    first = make_pod("first", cpu=3)
    harness = EngineHarness(make_node("n"), first, make_pod("second", cpu=3))
    assert harness.outcomes() == [("first", "n"), ("second", None)]
    harness.put(edited(first, metadata={"labels": {"edited": "yes"}}))
    harness.wait(3600)
    assert harness.outcomes() == [("second", None)]
    harness.put(bound(first, "n"))
    assert harness.feasible(make_pod("counted once", cpu=1)) == ["n"]


def test_a_pod_bound_elsewhere_frees_its_assumed_node():
    first = make_pod("first", cpu=3)
    harness = EngineHarness(make_node("n"), first, make_pod("second", cpu=3))
    harness.run()
    harness.put(bound(first, "elsewhere"))
    assert harness.outcomes() == [("second", "n")]


def test_an_abandoned_binding_frees_the_node():
    harness = EngineHarness(make_node("n"), make_pod("first", cpu=3), make_pod("second", cpu=3))
    binding, _ = harness.run()
    harness.engine.abandon(binding.pod.uid, binding.attempts, "forbidden", harness.now)
    failure, second = harness.run()
    assert (failure.reason, failure.message, second.pod.name) == ("SchedulerError", "forbidden", "second")


def test_abandoning_an_earlier_attempt_or_a_confirmed_one_does_nothing():
    pod = make_pod("p", cpu=4)
    harness = EngineHarness(make_node("n"), pod)
    [first] = harness.run()
    harness.engine.abandon(first.pod.uid, first.attempts, "no", harness.now)
    harness.wait(1)
    second = harness.run()[-1]
    harness.engine.abandon(first.pod.uid, first.attempts, "late", harness.now)
    harness.put(bound(pod, "n"))
    harness.engine.abandon(second.pod.uid, second.attempts, "late", harness.now)
    assert harness.run() == []
    assert harness.feasible(make_pod("other", cpu=1)) == []


@pytest.mark.parametrize(
    ("fields", "delays"),
    [({}, [1, 2, 4, 8, 10, 10]), ({"podInitialBackoffSeconds": 3, "podMaxBackoffSeconds": 7}, [3, 6, 7])],
)
def test_errors_back_off_and_are_never_popped_early(fields, delays):
    harness = EngineHarness(make_node("n"), make_pod("p"), **fields)
    [binding] = harness.run()
    for delay in delays:
        harness.engine.abandon(binding.pod.uid, binding.attempts, "no", harness.now)
        harness.wait(delay - 0.25)
        assert harness.outcomes() == [("p", None)]
        harness.wait(0.25)
        [binding] = harness.run()


@pytest.mark.parametrize(("seconds", "order"), [(0.5, ["new", "p"]), (1, ["p", "new"])])
def test_a_woken_pod_in_backoff_yields_to_active_pods(seconds, order):
    harness = refused(make_pod("p", priority=9))
    harness.put(make_node("n"), make_pod("new"))
    harness.wait(seconds)
    assert [name for name, _ in harness.outcomes()] == order


def test_early_attempts_that_fail_are_rationed_but_backoff_still_ends():
    def reserve(pod, node, cluster):
        return None if "ready" in cluster.node(node).labels else Reject("not yet")

    harness = refused(make_pod("p"), make_node("n"), plugins=[built_in(reserve=reserve)])

    def churn(times):
        attempts = 0
        for i in range(times):
            harness.put(make_node("n", labels={"churn": str(i)}))
            attempts += len(harness.run())
        return attempts

    assert churn(600) == 500
    harness.wait(1)
    assert churn(100) == 20
    harness.put(make_node("n", labels={"ready": "yes"}))
    harness.wait(10)
    assert harness.outcomes() == [("p", "n")]


OLD = make_pod("old", node="n", cpu=3, labels={"app": "old"})
CHANGES = {
    "node added": make_node("m"),
    "tainted node added": make_node("m", taints=["k:NoSchedule"]),
    "node relabelled": make_node("n", labels={"k": "v"}),
    "node tainted": make_node("n", taints=["k:PreferNoSchedule"]),
    "node grew": make_node("n", cpu=5),
    "heartbeat": edited(make_node("n"), metadata={"resourceVersion": "2"}),
    "pod added": make_pod("new", node="n"),
    "db added": make_pod("db", node="n", labels={"app": "db"}),
    "pod finished": edited(OLD, status={"phase": "Succeeded"}),
    "pod shrank": edited(OLD, spec=make_pod("old", cpu=2)["spec"]),
    "pod started": edited(OLD, status={"phase": "Running"}),
    "namespace": namespace("shop"),
    "service": service("s", {"app": "old"}),
}


@pytest.mark.parametrize(
    ("fields", "waking"),
    [
        ({"cpu": 9}, set()),
        ({"cpu": 3}, {"node added", "pod finished"}),
        ({"cpu": 2}, {"node added", "node grew", "pod finished", "pod shrank"}),
        ({"nodeSelector": {"no": "such"}}, set()),
        ({"nodeSelector": {"k": "v"}}, {"node relabelled"}),
        ({"affinity": near(pod_term("db"))}, {"db added"}),
    ],
)
def test_only_a_change_that_helps_or_gives_a_new_reason_wakes_a_pod(fields, waking):
    def wakes(obj):
        harness = refused(make_pod("p", **fields), make_node("n"), OLD)
        harness.put(obj)
        harness.wait(20)
        return harness.run()

    assert {name for name, obj in CHANGES.items() if wakes(obj)} == {"tainted node added", *waking}


@pytest.mark.parametrize("blocked", [{"taints": ["k:NoSchedule"]}, {"unschedulable": True}, {"pods": 0}])
def test_a_pod_is_bound_as_soon_as_its_node_allows(blocked):
    harness = refused(make_pod("p"), make_node("n", **blocked))
    harness.put(make_node("n"))
    assert harness.outcomes() == [("p", "n")]


def test_assuming_a_pod_wakes_those_that_want_to_join_it():
    harness = refused(make_pod("p", affinity=near(pod_term("db"))), make_node("n"))
    harness.put(make_pod("db", labels={"app": "db"}))
    assert harness.outcomes() == [("db", "n"), ("p", "n")]


def test_relabelling_a_placed_pod_wakes_those_that_avoid_it():
    harness = refused(make_pod("p", affinity=away_from(pod_term("old"))), make_node("n"), OLD)
    harness.put(edited(OLD, metadata={"labels": {}}))
    assert harness.outcomes() == [("p", "n")]


def test_deleting_an_empty_zone_wakes_a_spreading_pod():
    full = make_node("b", zone="b", pods=0)
    pod = make_pod("p", labels={"app": "web"}, topologySpreadConstraints=[spread("web", ZONE)])
    harness = refused(pod, make_node("a", zone="a"), full, *replicas("web", "a"))
    harness.delete(full)
    assert harness.outcomes() == [("p", "a")]


def test_an_edit_wakes_a_pod_and_a_status_write_does_not():
    pod = make_pod("p")
    harness = refused(pod, make_node("n", taints=["k:NoSchedule"]))
    condition = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "no"}
    harness.put(edited(pod, metadata={"resourceVersion": "2"}, status={"conditions": [condition]}))
    harness.wait(20)
    assert harness.run() == []
    harness.put(edited(pod, spec={"tolerations": [{"key": "k"}]}))
    assert harness.outcomes() == [("p", "n")]


def test_a_forgotten_pod_is_tried_again_after_five_minutes():
    harness = refused(make_pod("p"))
    harness.wait(299)
    assert harness.run() == []
    harness.wait(31)
    assert harness.outcomes() == [("p", None)]


def test_a_gated_pod_is_left_alone_until_its_last_gate_goes():
    pod = make_pod("p", schedulingGates=[{"name": "a"}, {"name": "b"}])
    harness = EngineHarness(pod, make_node("n"), edited(pod, spec={"schedulingGates": [{"name": "b"}]}))
    harness.wait(1000)
    assert harness.run() == []
    harness.put(edited(pod, spec={"schedulingGates": []}))
    assert harness.outcomes() == [("p", "n")]


def test_a_terminating_pod_is_never_bound():
    pod = make_pod("p")
    harness = EngineHarness(
        make_node("n"), make_pod("dying", metadata=TERMINATING), pod, edited(pod, metadata=TERMINATING)
    )
    assert [(type(effect), effect.pod.name) for effect in harness.run()] == [(ReportSkipped, "p")]
    harness.wait(1000)
    assert harness.run() == []


@pytest.mark.parametrize("tried", [False, True])
def test_pods_deleted_or_bound_by_others_leave_the_queue(tried):
    deleted, taken = make_pod("deleted"), make_pod("taken")
    harness = EngineHarness(deleted, taken)
    if tried:
        harness.run()
    harness.delete(deleted)
    harness.put(bound(taken, "n"), make_node("n"))
    harness.wait(1000)
    assert harness.run() == []


def test_order_survives_many_withdrawn_pods():
    harness = EngineHarness(make_node("n"), make_pod("low"), make_pod("high", priority=2))
    for _ in range(1500):
        pod = make_pod("brief", priority=1)
        harness.put(pod)
        harness.delete(pod)
    assert harness.outcomes() == [("high", "n"), ("low", "n")]


def test_another_schedulers_pod_waits_for_a_profile_of_its_name():
    harness = EngineHarness(make_node("n"), make_pod("theirs", schedulerName="other"), make_pod("ours"))
    both = configure({"schedulerName": "berth"}, {"schedulerName": "other"}).profiles
    harness.engine.set_profiles([], harness.now)
    assert harness.run() == []
    harness.engine.set_profiles(both[:1], harness.now)
    assert harness.outcomes() == [("ours", "n")]
    harness.engine.set_profiles(both, harness.now)
    assert harness.outcomes() == [("theirs", "n")]


def test_a_changed_profile_retries_its_refused_pods():
    harness = refused(make_pod("p", requests={"a.io/x": 1}), make_node("n"))
    lenient = configure(with_args(NodeResourcesFit={"ignoredResources": ["a.io/x"]}))
    harness.engine.set_profiles(lenient.profiles, harness.now)
    assert harness.outcomes() == [("p", "n")]


def test_a_pod_whose_profile_went_during_its_binding_is_not_retried():
    harness = EngineHarness(make_node("n"), make_pod("p"))
    [binding] = harness.run()
    harness.engine.set_profiles([], harness.now)
    harness.engine.abandon(binding.pod.uid, binding.attempts, "no", harness.now)
    harness.wait(1000)
    assert harness.outcomes() == [("p", None)]


def test_a_paused_namespace_is_passed_over_and_keeps_its_places():
    pods = [
        make_pod(f"{ns}{priority}", namespace=ns, priority=priority) for ns in "ab" for priority in (3, 1)
    ]
    harness = EngineHarness(make_node("n"), *pods)
    harness.engine.pause(frozenset("a"))
    assert [name for name, _ in harness.outcomes()] == ["b3", "b1"]
    harness.put(make_pod("b2", namespace="b", priority=2), make_pod("a4", namespace="a", priority=4))
    harness.engine.pause(frozenset())
    assert [name for name, _ in harness.outcomes()] == ["a4", "a3", "b2", "a1"]
