"""Every extension point, through small plugins such as a user would write."""

import numpy as np
import pytest

from scheduler.engine.effects import BindPod, EvictVictims, ReportPluginError
from scheduler.framework.failure import NoRemedy
from scheduler.framework.interface import SKIP, Binding, Narrow, Reject, Rejection, Uniform, Wait, Write
from scheduler.framework.preemption import Preemption
from scheduler.framework.spec import Scope
from scheduler.model.changes import Change
from tests.support import make_node, make_pod
from tests.support.engine import EngineHarness, bound, built_in, named, namespace


def answering(value):
    return lambda *_: value


def bench_with(*objects, first_at=None, **members):
    """Two nodes, and a plugin that is the only one at the point `first_at`."""
    sets = {"multiPoint": {"enabled": named("Test")}}
    if first_at:
        sets[first_at] = {"enabled": named("Test"), "disabled": named("*")}
    return EngineHarness(
        *map(make_node, "ab"), *objects, plugins=[built_in(**members)], profile={"plugins": sets}
    )


def recorder(calls, name="Test", **answers):
    def method(point):
        return lambda *_: calls.append(f"{name}.{point}") or answers[point]

    return built_in(name, **{point: method(point) for point in answers})


def until_namespace(verdict):
    """Gives the verdict until there is a namespace labelled open."""
    return lambda *args: None if args[-1].objects.namespace_labels("go").get("open") else verdict


OPEN = namespace("go", open="yes")


def test_the_points_run_in_order():
    calls, pod = [], make_pod("p")
    answers = dict(pre_enqueue=None, pre_filter=1, filter=[], pre_score=1, score=np.zeros(2))  # noqa: C408
    answers |= {"normalize": np.zeros(2)} | dict.fromkeys(["reserve", "permit", "pre_bind"])
    everything = recorder(calls, **answers, post_bind=None, unreserve=None, post_filter=NoRemedy(""))
    harness = EngineHarness(*map(make_node, "ab"), pod, plugins=[everything])
    [binding] = harness.run()
    assert calls == [f"Test.{point}" for point in answers]
    calls.clear()
    harness.put(bound(pod, binding.node), bound(pod, binding.node))
    assert calls == ["Test.post_bind"]


def test_pre_enqueue_holds_a_pod_until_a_change_that_it_names():
    harness = bench_with(
        make_pod("p"), pre_enqueue=until_namespace(Reject("shut")), wakes_on=Change.NAMESPACE
    )
    assert harness.run() == []
    harness.put(OPEN)
    assert [type(effect) for effect in harness.run()] == [BindPod]


def test_queue_sort():
    pods = map(make_pod, ["xxx", "x", "xx"])
    harness = bench_with(*pods, first_at="queueSort", sort_key=lambda pod, queued_at: (len(pod.name),))
    assert [name for name, _ in harness.outcomes()] == ["x", "xx", "xxx"]


def reject_all(state, rows):
    yield Rejection(np.ones(len(rows), bool), "node(s) were unlucky")


@pytest.mark.parametrize(
    ("state", "reasons"),
    [
        (SKIP, ""),
        ("any", "2 node(s) were unlucky"),
        (Reject("not today"), "not today"),
        (
            Narrow(0, frozenset({"a", "gone"})),
            "1 node(s) didn't satisfy plugin(s) [Test], 1 node(s) were unlucky",
        ),
    ],
)
def test_pre_filter(state, reasons):
    assert bench_with(pre_filter=answering(state), filter=reject_all).reasons(make_pod("p")) == reasons


@pytest.mark.parametrize(
    ("members", "visits"),
    [
        ({"scope": Scope.NODE_SPEC}, [10, 1]),
        ({"scope": Scope.NODE_PODS}, [10, 1, 1]),
        ({}, [10, 10, 10, 10]),
        ({"costly": True}, [2, 2, 2, 2]),
    ],
)
def test_a_filter_sees_only_the_rows_that_its_scope_requires(members, visits):
    seen = []
    full = [make_node(f"full-{i}", pods=0) for i in range(8)]
    harness = bench_with(
        *full, pre_filter=answering(1), filter=lambda _, r: seen.append(len(r)) or [], **members
    )
    for change in ([], [], [make_pod("old", node="a")], [make_node("b", zone="z")]):
        harness.put(*change)
        assert harness.feasible(make_pod("p")) == ["a", "b"]
    assert seen == visits


def test_scores_are_normalised_and_then_weighted():
    by_name = built_in(
        score=lambda pod, rows: np.array([len(node.name) for node in rows.nodes()]),
        normalize=lambda pod, raw: raw * 10,
    )
    profile = {"plugins": {"score": {"enabled": [{"name": "Test", "weight": 4}]}}}
    harness = EngineHarness(make_node("a", cpu=64), make_node("bb"), plugins=[by_name], profile=profile)
    assert harness.scores(make_pod("p"), "Test") == [40, 80]
    assert harness.decide(make_pod("p")).node == "bb"


@pytest.mark.parametrize(("state", "scores"), [(SKIP, None), (Uniform(7), [7, 7])])
def test_pre_score_can_answer_for_all_nodes(state, scores):
    assert bench_with(pre_score=answering(state), score=fail).scores(make_pod("p"), "Test") == scores


def test_post_filters_add_their_notes_until_one_has_a_remedy():
    harness = bench_with(post_filter=answering(NoRemedy("ask finance")))
    assert harness.decide(make_pod("p", cpu=9)).message.endswith("helpful for scheduling., ask finance")

    def evict_all(attempt, diagnosis, rule):
        return Preemption("a", tuple(attempt.cluster.pods_on("a")))

    report, eviction = bench_with(
        make_pod("old", node="a"), make_pod("p", cpu=9), post_filter=evict_all
    ).run()
    assert (report.message, report.nominated_node) == ("0/2 nodes are available: 2 Insufficient cpu.", "a")
    assert [victim.name for victim in eviction.victims] == ["old"]


def test_a_refused_reservation_undoes_all_in_reverse():
    calls = []
    verdicts = {"A": None, "B": Reject("no licence"), "C": None}
    plugins = [recorder(calls, name, reserve=verdict, unreserve=None) for name, verdict in verdicts.items()]
    harness = EngineHarness(make_node("n"), make_pod("p", cpu=4), plugins=plugins)
    [report] = harness.run()
    assert (report.reason, report.message) == ("Unschedulable", "0/1 nodes are available: 1 no licence.")
    assert calls == ["A.reserve", "B.reserve", "C.unreserve", "B.unreserve", "A.unreserve"]
    assert harness.feasible(make_pod("other", cpu=4)) == ["n"]


@pytest.mark.parametrize("ending", ["abandoned", "deleted", "bound elsewhere"])
def test_unreserve_runs_once_whenever_the_binding_does_not_happen(ending):
    calls, pod = [], make_pod("p")
    plugins = [
        recorder(calls, reserve=None, unreserve=None, post_bind=None),
        built_in("Bad", reserve=answering(None), unreserve=fail),
    ]
    harness = EngineHarness(make_node("n"), pod, plugins=plugins)
    [binding] = harness.run()
    if ending == "abandoned":
        harness.engine.abandon(binding.pod.uid, binding.attempts, "no", harness.now)
    elif ending == "bound elsewhere":
        harness.put(bound(pod, "elsewhere"))
    harness.delete(pod)
    assert calls == ["Test.reserve", "Test.unreserve"]


def waiting(pod=None):
    """A bench on which p, which takes most of node n, waits at Permit."""

    def permit(pod, node, cluster):
        return until_namespace(Wait(30))(cluster) if pod.name == "p" else None

    harness = EngineHarness(make_node("n"), pod or make_pod("p", cpu=3), plugins=[built_in(permit=permit)])
    assert harness.run() == []
    return harness


def test_a_waiting_pod_keeps_its_room_and_holds_up_no_other():
    harness = waiting()
    harness.put(make_pod("small", cpu=1), make_pod("large", cpu=3))
    assert harness.outcomes() == [("small", "n"), ("large", None)]
    harness.put(OPEN)
    harness.wait(0.1)
    assert harness.outcomes() == [("p", "n")]
    harness.wait(60)
    assert harness.run() == []


def test_a_wait_times_out_from_its_start():
    harness = waiting()
    for _ in range(29):
        harness.wait(1)
    assert harness.run() == []
    harness.wait(1)
    [report] = harness.engine.take_effects()
    assert report.message.endswith("1 rejected due to timeout after waiting 30s at plugin Test.")
    assert harness.feasible(make_pod("other", cpu=4)) == ["n"]


@pytest.mark.parametrize(
    "change", [make_node("n", taints=["k:NoSchedule"]), make_pod("rival", node="n", cpu=2)]
)
def test_a_node_that_stopped_fitting_during_the_wait_is_not_bound(change):
    harness = waiting()
    harness.put(change, OPEN)
    harness.wait(0.1)
    assert [effect.message for effect in harness.run()] == ['node "n" stopped fitting while the pod waited']


def test_a_wait_ends_with_its_node():
    harness = waiting()
    harness.delete(make_node("n"))
    harness.wait(1)
    assert [effect.message for effect in harness.run()] == ['node "n" was deleted while the pod waited']


def test_a_pod_deleted_while_it_waits_is_not_bound():
    pod = make_pod("p")
    harness = waiting(pod)
    harness.delete(pod)
    harness.put(OPEN)
    harness.wait(60)
    assert harness.run() == []


def test_a_waiting_victim_loses_its_place_and_is_not_deleted():
    harness = waiting()
    harness.put(make_pod("boss", cpu=4, priority=9))
    effects = harness.run()
    assert [effect.pod.name for effect in effects if isinstance(effect, BindPod | EvictVictims)] == ["boss"]


def test_pre_bind_sends_its_writes_once_and_binds_when_they_show():
    write = Write("PATCH", "/api/v1/namespaces/go", {"metadata": {"labels": {"open": "yes"}}})
    harness = bench_with(make_pod("p"), pre_bind=until_namespace(Wait(30, writes=(write,))))
    harness.wait(0)
    [sent] = harness.run()
    assert (sent.point, sent.plugin, sent.writes) == ("PreBind", "Test", (write,))
    harness.wait(5)
    assert harness.run() == []
    harness.put(OPEN)
    harness.wait(0.1)
    assert [type(effect) for effect in harness.run()] == [BindPod]


@pytest.mark.parametrize(
    ("method", "reason", "message"),
    [
        ("permit", "Unschedulable", "0/2 nodes are available: 1 no."),
        ("pre_bind", "SchedulerError", 'running PreBind plugin "Test": no'),
    ],
)
def test_a_late_rejection(method, reason, message):
    [report] = bench_with(make_pod("p"), **{method: answering(Reject("no"))}).run()
    assert (report.reason, report.message) == (reason, message)


@pytest.mark.parametrize(("answer", "annotations"), [(SKIP, None), (Binding({"k": "v"}), {"k": "v"})])
def test_the_first_binder_that_does_not_skip_binds(answer, annotations):
    profile = {"plugins": {"multiPoint": {"enabled": named("Test")}, "bind": {"enabled": named("Test")}}}
    [binding] = EngineHarness(
        make_node("n"), make_pod("p"), plugins=[built_in(bind=answering(answer))], profile=profile
    ).run()
    assert binding.annotations == annotations


def fail(*_):
    raise RuntimeError("broken")


def assert_costs_one_attempt(harness, message):
    [report] = harness.run()
    assert report.reason == "SchedulerError"
    assert report.message.startswith(message)
    assert not harness.engine.cluster.pods
    harness.wait(1)
    assert harness.outcomes() == [("p", None)]


@pytest.mark.parametrize(
    ("point", "members"),
    [
        ("PreFilter", {"pre_filter": fail, "filter": reject_all}),
        ("Filter", {"filter": fail}),
        ("Filter", {"filter": fail, "scope": Scope.NODE_PODS}),
        ("PostFilter", {"filter": reject_all, "post_filter": fail}),
        ("PreScore", {"pre_score": fail, "score": fail}),
        ("Score", {"score": fail}),
        ("Score", {"score": answering(np.zeros(2)), "normalize": fail}),
        ("Reserve", {"reserve": fail}),
        ("Permit", {"permit": fail}),
        ("PreBind", {"pre_bind": fail}),
        ("Bind", {"bind": fail, "first_at": "bind"}),
    ],
)
def test_a_plugin_that_raises_costs_only_the_attempt(point, members):
    harness = bench_with(make_pod("p"), **members)
    assert_costs_one_attempt(harness, f'running {point} plugin "Test": RuntimeError: broken')


@pytest.mark.parametrize(
    ("point", "members"),
    [
        ("Filter", {"filter": answering(None)}),
        ("Filter", {"filter": answering([True, False])}),
        ("Filter", {"filter": answering([Rejection(np.ones(5, bool), "too long")])}),
        ("Filter", {"filter": answering([Rejection(np.ones(2), "not a mask")]), "scope": Scope.NODE_SPEC}),
        ("Filter", {"filter": answering([Rejection([True, True], "a list")])}),
        ("Filter", {"filter": answering([Rejection(np.ones(2, bool), "no", fail)])}),
        ("Filter", {"pre_filter": answering([]), "filter": reject_all, "scope": Scope.NODE_SPEC}),
        ("Score", {"score": answering(None)}),
        ("Score", {"score": answering([1, 2])}),
        ("Score", {"score": answering(np.zeros(5))}),
        ("Score", {"score": answering(np.array(["a", "b"]))}),
        ("Score", {"score": answering(np.array([1, np.nan]))}),
        ("Reserve", {"reserve": answering(False)}),
        ("Permit", {"permit": answering(False)}),
        ("Bind", {"bind": answering(None), "first_at": "bind"}),
    ],
)
def test_an_answer_that_makes_no_sense_costs_only_the_attempt(point, members):
    assert_costs_one_attempt(bench_with(make_pod("p"), **members), f'running {point} plugin "Test": ')


def test_a_pre_enqueue_plugin_that_raises_holds_the_pod_and_is_reported_once():
    harness = bench_with(make_pod("p"), OPEN, pre_enqueue=fail)
    assert [effect.message for effect in harness.run()] == [
        'running PreEnqueue plugin "Test": RuntimeError: broken'
    ]


def test_a_pod_that_cannot_be_sorted_goes_last():
    pods = map(make_pod, ["odd", "2", "1"])
    report, *bindings = bench_with(
        *pods, first_at="queueSort", sort_key=lambda pod, _: (int(pod.name),)
    ).run()
    assert report.message.startswith('running QueueSort plugin "Test": ValueError')
    assert [binding.pod.name for binding in bindings] == ["1", "2", "odd"]


def test_a_post_bind_plugin_that_raises_leaves_the_pod_bound():
    pod = make_pod("p", cpu=4)
    harness = bench_with(pod, post_bind=fail)
    [binding] = harness.run()
    harness.put(bound(pod, binding.node))
    assert [type(effect) for effect in harness.run()] == [ReportPluginError]
    assert len(harness.feasible(make_pod("other", cpu=1))) == 1
