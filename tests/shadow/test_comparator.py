"""What `berth shadow` calls a disagreement, and what it puts down to timing."""

import json

import pytest

from scheduler.config.registry import Registry
from scheduler.manifests.cluster_snapshot import ClusterSnapshot
from scheduler.manifests.profiles import load_profiles_from_snapshot
from scheduler.manifests.sources.files import ManifestReader
from scheduler.model.node import parse_node
from scheduler.model.pod import parse_pod
from scheduler.shadow import history, race_analysis
from scheduler.shadow.comparator import DecisionComparator
from scheduler.simulation.driver import Simulation
from tests.support import make_node, make_pod
from tests.support.engine import ZONE, away_from, edited, pod_term
from tests.support.gangs import LABEL, make_group
from tests.support.storage import SELECTED_NODE, make_claim, make_class, mounts

TAINTED = make_node("n", cpu=4, taints=["a=b:NoSchedule"])
PLAIN = make_node("n", cpu=4)


class ShadowHarness:
    """A cluster whose news a test writes by hand."""

    def __init__(self, *objects):
        reader = ManifestReader()
        reader.parse_data(json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}).encode(), "test")
        snapshot = ClusterSnapshot(reader.manifests)
        profiles = load_profiles_from_snapshot(snapshot, lambda pool: Registry(node_pool=pool), None)
        self.shadow, self.now = (
            DecisionComparator(Simulation(snapshot, profiles), snapshot.list_pending_pods()),
            100.0,
        )
        self.pods = {}

    def put(self, obj):
        if obj["kind"] == "Pod":
            self.pods[obj["metadata"]["name"]] = obj
        self.shadow.upsert((parse_pod if obj["kind"] == "Pod" else parse_node)(obj), self.now)

    def bind(self, name, node="n"):
        self.put(edited(self.pods[name], spec={"nodeName": node}))

    def create_and_bind(self, node, name, **fields):
        self.put(make_pod(name, **fields))
        self.bind(name, node)

    def reject_pod(self, name, message="no", reason="Unschedulable"):
        condition = {"type": "PodScheduled", "status": "False", "reason": reason, "message": message}
        self.put(self.pods[name] | {"status": {"conditions": [condition]}})

    def delete(self, name):
        self.shadow.delete(parse_pod(self.pods.pop(name)), self.now)

    def advance_time(self, seconds):
        self.now += seconds
        while self.shadow.resolve_next(self.now):
            pass

    def get_verdicts(self):
        """How many were unclear, and the disagreements' messages."""
        self.advance_time(race_analysis.AFTER_SECONDS)
        results = self.shadow.results
        counts = results.decisions
        assert counts.bound + counts.refused == counts.agreed + counts.unclear + counts.disagreed
        return counts.unclear, [each.message for each in results.disagreements]


def test_a_bind_that_breaks_a_rule_names_it():
    harness = ShadowHarness(TAINTED)
    harness.create_and_bind("n", "p", cpu=5)
    (message,) = harness.get_verdicts()[1]
    assert message == (
        "bound to n, where Berth would not allow it: has the taint a=b:NoSchedule (TaintToleration); "
        "needs 5 CPU, 4 free (NodeResourcesFit)"
    )


@pytest.mark.parametrize(("pause", "unclear"), [(0.5, 1), (2, 0)])
def test_a_taint_that_the_scheduler_may_not_have_seen_yet_is_no_disagreement(pause, unclear):
    harness = ShadowHarness(PLAIN)
    harness.put(TAINTED)
    harness.advance_time(pause)
    harness.create_and_bind("n", "p")
    count, messages = harness.get_verdicts()
    assert (count, len(messages)) == (unclear, 1 - unclear)


@pytest.mark.parametrize("before", [TAINTED, make_node("other")])
def test_our_own_watch_of_nodes_may_be_behind(before):
    harness = ShadowHarness(before)
    harness.create_and_bind("n", "p")
    harness.advance_time(0.2)
    harness.put(PLAIN)
    assert harness.get_verdicts() == (1, [])


def test_a_change_that_has_no_bearing_excuses_nothing():
    harness = ShadowHarness(TAINTED, make_node("other"))
    harness.put(make_node("other", taints=["c=d:NoSchedule"]))
    harness.put(edited(TAINTED, metadata={"labels": {"new": "label"}}))
    harness.create_and_bind("n", "tolerant", tolerations=[{"operator": "Exists"}], schedulerName="another")
    harness.create_and_bind("n", "p")
    assert len(harness.get_verdicts()[1]) == 1


@pytest.mark.parametrize(
    "fields", [{"cpu": 3}, {"labels": {"app": "x"}, "affinity": away_from(pod_term("x"))}]
)
@pytest.mark.parametrize(("first_by", "unclear"), [("berth", 0), ("another", 1)])
def test_a_scheduler_knows_its_own_binds_but_may_miss_anothers(fields, first_by, unclear):
    harness = ShadowHarness(PLAIN)
    harness.create_and_bind("n", "first", schedulerName=first_by, **fields)
    harness.create_and_bind("n", "second", schedulerName="berth", **fields)
    count, messages = harness.get_verdicts()
    assert (count, len(messages)) == (unclear, 1 - unclear)


def test_bindings_may_land_out_of_order():
    harness = ShadowHarness(make_node("n", zone="a"))
    near = {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [pod_term("x", ZONE)]}}
    harness.put(make_pod("leader", labels={"app": "x"}))
    harness.create_and_bind("n", "follower", affinity=near)
    harness.bind("leader")
    assert harness.get_verdicts() == (1, [])


def test_a_refusal_of_a_pod_that_fits_is_reported_once_although_the_node_is_busy():
    harness = ShadowHarness(PLAIN)
    harness.create_and_bind("n", "passing", cpu=1)
    harness.put(make_pod("p", cpu=2))
    harness.reject_pod("p", "first")
    harness.reject_pod("p", "second")
    harness.delete("passing")
    harness.put(make_pod("queued", cpu=1))
    assert harness.get_verdicts() == (0, ["refused, though it fits on n. Its scheduler said: first"])
    assert (harness.shadow.results.pods, harness.shadow.results.decisions.disagreed) == (2, 2)


@pytest.mark.parametrize(
    "then",
    [
        lambda harness: harness.bind("rival"),
        lambda harness: harness.delete("rival"),
        lambda harness: None,
        lambda harness: (harness.reject_pod("rival", reason="SchedulerError"), harness.bind("p")),
        lambda harness: (harness.bind("rival"), harness.delete("rival")),
    ],
    ids=["lands", "is deleted first", "takes long", "fails", "lands and leaves"],
)
def test_a_refusal_is_explained_by_a_bind_in_flight_that(then):
    harness = ShadowHarness(PLAIN)
    harness.put(make_pod("rival", cpu=3))
    harness.put(make_pod("p", cpu=3))
    harness.reject_pod("p")
    then(harness)
    assert harness.get_verdicts() == (1, [])


def test_a_refusal_may_be_written_after_the_room_came_free():
    harness = ShadowHarness(PLAIN)
    harness.create_and_bind("n", "old", cpu=3)
    harness.advance_time(60)
    harness.put(make_pod("p", cpu=3))
    harness.delete("old")
    harness.reject_pod("p")
    assert harness.get_verdicts() == (1, [])


@pytest.mark.parametrize(("size", "found"), [(2, 2), (3, 0)])
def test_a_refused_member_is_judged_with_its_gang(size, found):
    harness = ShadowHarness(PLAIN, make_group("g", size))
    for i in range(size):
        harness.put(make_pod(f"g{i}", cpu=2, labels={LABEL: "g"}))
    for i in range(size):
        harness.reject_pod(f"g{i}")
    unclear, messages = harness.get_verdicts()
    assert (unclear, len(messages)) == (0, found)


def test_ranks_are_counted_and_are_no_disagreement():
    harness = ShadowHarness(*(make_node(f"n{i}", cpu=2 + i) for i in range(4)))
    for name, node, cpu in (("best", "n3", 1), ("worst", "n0", 1), ("only", "n3", "4")):
        harness.create_and_bind(
            node, name, cpu=cpu, nodeSelector={"kubernetes.io/hostname": node} if cpu == "4" else {}
        )
    ranks = harness.shadow.results.ranks
    assert (harness.get_verdicts(), ranks.best, ranks.lower_half, ranks.only_choice) == ((0, []), 1, 1, 1)


def test_gates_errors_and_pods_made_on_a_node_are_no_decisions():
    harness = ShadowHarness(TAINTED)
    harness.put(make_pod("static", node="n"))
    harness.put(make_pod("p"))
    harness.reject_pod("p", reason="SchedulingGated")
    harness.reject_pod("p", reason="SchedulerError")
    assert (harness.get_verdicts(), harness.shadow.results.pods, harness.shadow.results.not_judged) == (
        (0, []),
        0,
        1,
    )


def test_nothing_is_a_disagreement_around_a_break_in_the_watch():
    harness = ShadowHarness(TAINTED)
    harness.create_and_bind("n", "before")
    harness.shadow.set_current(False, harness.now)
    harness.create_and_bind("n", "during")
    harness.shadow.set_current(True, harness.now)
    harness.advance_time(race_analysis.AFTER_SECONDS)
    harness.create_and_bind("n", "after")
    assert harness.get_verdicts()[0] == 2
    assert [each.name for each in harness.shadow.results.disagreements] == ["after"]


def test_memory_is_bounded_however_many_disagree(monkeypatch):
    monkeypatch.setattr(history, "_MAX_EVENTS", 100)
    harness = ShadowHarness(TAINTED)
    for i in range(1200):
        harness.create_and_bind("n", f"p{i}", schedulerName=f"scheduler-{i % 150}")
        harness.delete(f"p{i}")
        harness.advance_time(1)
    shadow = harness.shadow
    assert (len(harness.get_verdicts()[1]), shadow.results.decisions.disagreed) == (1000, 1200)
    assert (len(shadow.results.by_scheduler), shadow._waiting, shadow._cluster.pods) == (101, {}, {})
    assert len(shadow._history._events) <= 100


def make_spread_pod(name, **fields):
    rule = {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule"}
    rule["labelSelector"] = {"matchLabels": {"app": "x"}}
    return make_pod(name, labels={"app": "x"}, topologySpreadConstraints=[rule], **fields)


@pytest.mark.parametrize("order", [(0, 2, 1), (2, 0, 1)])
def test_pods_whose_volumes_come_slowly_land_in_any_order(order):
    places = "aba"
    claims = [
        edited(make_claim(f"c{i}", storage_class="fast"), metadata={"annotations": {SELECTED_NODE: node}})
        for i, node in enumerate(places)
    ]
    harness = ShadowHarness(
        make_node("a", zone="a"), make_node("b", zone="b"), make_class("fast", "disk.example.com"), *claims
    )
    for i in range(3):
        harness.put(make_spread_pod(f"p{i}", volumes=mounts(f"c{i}")))
    for i in order:
        harness.advance_time(8)
        harness.bind(f"p{i}", places[i])
    assert harness.get_verdicts() == (1, [])


def test_a_rollout_that_ignores_its_spread_is_reported_pod_by_pod():
    harness = ShadowHarness(make_node("a", zone="a"), make_node("b", zone="b"))
    for i in range(6):
        harness.put(make_spread_pod(f"p{i}"))
        harness.bind(f"p{i}", "a")
        harness.advance_time(2)
    assert len(harness.get_verdicts()[1]) == 5


def test_another_schedulers_small_pod_does_not_excuse_a_pod_that_could_never_fit():
    harness = ShadowHarness(PLAIN)
    harness.create_and_bind("n", "small", cpu="1m", schedulerName="another")
    harness.create_and_bind("n", "p", cpu=400)
    assert len(harness.get_verdicts()[1]) == 1


def test_a_nomination_that_is_withdrawn_late_excuses_a_bind():
    harness = ShadowHarness(PLAIN, make_pod("nominee", cpu=3, status={"nominatedNodeName": "n"}))
    harness.create_and_bind("n", "p", cpu=3)
    harness.advance_time(1)
    harness.put(make_pod("nominee", cpu=3, metadata={"uid": next(iter(harness.shadow._waiting))}))
    assert harness.get_verdicts() == (1, [])


def test_a_pod_that_is_stuck_on_a_missing_claim_is_no_bind_in_flight():
    harness = ShadowHarness(PLAIN)
    harness.put(make_pod("stuck", cpu=3, volumes=mounts("missing")))
    harness.reject_pod("stuck")
    harness.put(make_pod("p", cpu=2))
    harness.reject_pod("p")
    assert len(harness.get_verdicts()[1]) == 1
