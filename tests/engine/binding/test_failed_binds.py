"""A gang that is partly bound gets whole, whichever binds fail and however late the watch is."""

import random
from collections import Counter, deque

import pytest

from scheduler.engine.effects import BindPod, ClearNomination, ReportFailure
from scheduler.framework.interface import SKIP
from scheduler.model.kind import Served
from scheduler.plugins.devices.kinds import CLAIM
from scheduler.plugins.gangs.kinds import POD_GROUP
from tests.support import make_node, make_pod
from tests.support.device_cluster import DeviceHarness, gpu_nodes, with_claim
from tests.support.devices import choice
from tests.support.engine import bound, built_in, edited, time_for
from tests.support.engine_cluster import ClusterHarness, slots
from tests.support.gangs import LABEL, make_gang, make_group, make_members


def nominated(pod, node):
    return edited(pod, status={"nominatedNodeName": node})


def half_bound(**options):
    """A gang of two that fills the node. The bind of g-1 has failed, and another pod wants its room."""
    harness = ClusterHarness(*slots(1, cpu=2), *make_gang("g", 2), make_pod("rival", cpu=1), **options)
    assert harness.settle(refusing={"g-1"}) == {"g": 1}
    return harness


def test_a_withdrawn_nomination_that_the_watch_shows_late_takes_no_room():
    harness = ClusterHarness(*slots(1), *make_gang("g", 2), *make_gang("lost", 2))
    harness.put(*(make_pod(f"p{i}", cpu=1) for i in range(3)))
    assert harness.settle(refusing={"g-1", "lost-0", "lost-1"}) == {"g": 1}
    assert harness.settle() == {"p0": 1, "p1": 1}
    harness.put(nominated(harness.manifests["lost-0"], "n0"))
    assert [pod.name for pod in harness.cluster.all_nominees()] == ["g-1"]
    assert harness.settle(1) == {"g": 1}


def test_a_withdrawal_that_the_watch_shows_late_does_not_end_the_next_hold():
    harness = ClusterHarness(*slots(1, cpu=2), *make_gang("g", 2))
    assert not harness.settle(refusing={"g-0", "g-1"})
    assert harness.settle(1, refusing={"g-0"}) == {"g": 1}
    for node in ("n0", "", "n0"):
        harness.put(nominated(harness.manifests["g-0"], node))
        assert [pod.name for pod in harness.cluster.all_nominees()] == ["g-0"]


def test_another_scheduler_can_still_withdraw_a_nomination():
    harness = half_bound()
    for node in ("n0", ""):
        harness.put(nominated(harness.manifests["g-1"], node))
    assert harness.holds_nothing()


@pytest.mark.parametrize(("point", "verdict"), [("pre_filter", SKIP), ("reserve", None), ("pre_bind", None)])
def test_the_room_is_kept_while_a_plugin_fails(point, verdict):
    broken = set()

    def method(pod, *_):
        assert pod.name not in broken, "out of order"
        return verdict

    methods = {"pre_filter": lambda *_: SKIP, "filter": lambda *_: None, point: method}
    harness = half_bound(plugins=[built_in(**methods)])
    broken.add("g-1")
    assert not harness.settle(1) + harness.settle(10)
    broken.clear()
    harness.put(make_node("too-small", cpu="100m"))
    assert harness.settle(10) == {"g": 1}
    assert harness.holds_nothing()


def make_failed_preemptor():
    """It has evicted `victim` on n0, and then failed to bind to n1, where `bystander` has since started."""
    harness = ClusterHarness(
        *slots(2, cpu=1),
        make_pod("victim", cpu=1, node="n0", priority=1),
        make_pod("finishing", cpu=1, node="n1", priority=2),
        make_pod("preemptor", cpu=1, priority=10),
    )
    harness.settle()
    harness.remove("finishing")
    harness.settle(2, refusing={"preemptor"})
    assert [effect.node for effect in harness.effects if isinstance(effect, BindPod)] == ["n1"]
    harness.put(make_pod("bystander", cpu=1, node="n1", priority=0))
    return harness


def test_a_preemptor_whose_bind_fails_waits_for_its_first_victims():
    harness = make_failed_preemptor()
    assert not harness.settle(10)
    assert harness.finish_evictions() == ["victim"]
    assert harness.settle(10) == {"preemptor": 1}
    assert harness.holds_nothing()


@pytest.mark.parametrize(
    ("error_count", "expected_pod"), [(1, "preemptor"), (3, "preemptor"), (4, "replacement")]
)
def test_freed_capacity_stays_reserved_for_three_failed_binds(error_count, expected_pod):
    harness = ClusterHarness(
        *slots(1, cpu=1), make_pod("victim", cpu=1, node="n0"), make_pod("preemptor", cpu=1, priority=10)
    )
    harness.settle()
    assert harness.finish_evictions() == ["victim"]
    for _ in range(error_count):
        assert not harness.settle(10, refusing={"preemptor"})
    harness.put(make_pod("replacement", cpu=1))
    assert (harness.settle() or harness.settle(10)) == {expected_pod: 1}
    assert not harness.evicted


def without_pod_groups():
    harness = half_bound()
    harness.engine.upsert(Served(POD_GROUP.key, readable=False), harness.now)
    assert not harness.settle(1) + harness.settle(10)
    assert "cannot list PodGroups" in harness.why["g-1"]
    return harness


def test_the_room_is_kept_while_pod_groups_cannot_be_listed():
    harness = without_pod_groups()
    harness.engine.upsert(Served(POD_GROUP.key), harness.now)
    assert harness.settle(10) == {"g": 1}


@pytest.mark.parametrize("end", [lambda harness: harness.remove("g-0"), lambda harness: harness.wait(50)])
def test_the_room_is_let_go_when_the_bound_members_leave_or_its_time_is_up(end):
    harness = without_pod_groups()
    end(harness)
    assert harness.settle(1) == {"rival": 1}
    assert harness.holds_nothing()


@pytest.mark.parametrize("outage", [{"current": False}, {"readable": False}])
def test_the_room_is_kept_while_the_watch_on_claims_is_down(outage):
    fields = {"labels": {LABEL: "g"}, "cpu": 1}
    members = (obj for i in range(2) for obj in with_claim(f"g-{i}", choice(1), pod=fields))
    harness = DeviceHarness(*gpu_nodes(2, cpu=2), make_group("g", 2), *members, make_pod("rival", cpu=1))
    harness.settle(refusing={"g-1"})
    harness.engine.upsert(Served(CLAIM.key, **outage), harness.now)
    assert not harness.settle(1) + harness.settle(10)
    assert "resourceclaims" in harness.why["g-1"]
    harness.engine.upsert(Served(CLAIM.key), harness.now)
    assert harness.settle(10) == {"g": 1}
    assert harness.holds_nothing()


@pytest.mark.parametrize("failures", [("g-1", "g-2"), ("g-2", "g-1")])
def test_a_member_beyond_the_minimum_keeps_its_room_if_the_gang_has_come_to_need_it(failures):
    harness = ClusterHarness(*slots(1, cpu=3), make_group("g", 2), *make_members("g", 3))
    binds = {bind.pod.name: bind for bind in harness.run()}
    harness.put(make_pod("p0", cpu=1), make_pod("p1", cpu=1))
    harness.confirm(binds["g-0"])
    for name in failures:
        harness.refuse(binds[name])
    assert harness.settle() == {"p0": 1}
    assert harness.settle(1) == {"g": 1}


def test_a_nomination_that_the_last_leader_had_no_time_to_withdraw_takes_no_room():
    (group, first, second), (lost, stale, other) = make_gang("g", 2), make_gang("lost", 2)
    harness = ClusterHarness(*slots(1, cpu=2), group, bound(first, "n0"), nominated(second, "n0"))
    harness.put(lost, nominated(stale, "n0"), other, make_pod("rival", cpu=1))
    assert harness.settle() + harness.settle(10) == {"g": 1}
    assert harness.holds_nothing()


class Outage:
    """More pods than fit. Writes are answered in any order, and the watch shows them in order but late."""

    def __init__(self, seed):
        rng = self.rng = random.Random(seed)
        self.sizes = {f"g{i}": rng.randint(2, 4) for i in range(4)}
        batches = [make_gang(name, size) for name, size in self.sizes.items()]
        batches += [[make_pod(f"p{i}", cpu=1)] for i in range(12)]
        batches.sort(key=lambda batch: rng.random() / len(batch))
        self.harness = ClusterHarness(*slots(3), *(obj for batch in batches for obj in batch), seed=seed)
        self.stored = dict(self.harness.manifests)
        self.writes, self.events = [], deque()
        self.failing = rng.choice([0.3, 0.6, 0.9])

    def step(self):
        self.rng.choices([self._schedule, self._write, self._watch, self._wait], [4, 4, 3, 1])[0]()
        self.writes += self.harness.engine.take_effects()
        cluster = self.harness.cluster
        for node in ("n0", "n1", "n2"):
            assert len([*cluster.pods_on(node), *cluster.nominees_on(node)]) <= 4, "room is promised twice"

    def _schedule(self):
        self.harness.engine.schedule_one(self.harness.now, elapsed=time_for(self.rng.choice([1, 50])))

    def _wait(self):
        self.harness.wait(self.rng.choice([0.1, 1]))

    def _watch(self):
        if self.events:
            self.harness.put(self.events.popleft())

    def _write(self):
        if not self.writes:
            return
        effect = self.writes.pop(self.rng.randrange(len(self.writes)))
        pod, engine = self.stored[effect.pod.name], self.harness.engine
        is_waiting = "nodeName" not in pod["spec"] and not engine.is_placed(effect.pod.uid)
        if isinstance(effect, BindPod) and self.rng.random() < self.failing:
            self.harness.refuse(effect)
        elif isinstance(effect, BindPod):
            self._store(bound(pod, effect.node))
        elif isinstance(effect, ReportFailure | ClearNomination) and is_waiting:
            self._store(nominated(pod, engine.get_nominated_node(effect.pod.uid)))

    def _store(self, pod):
        self.stored[pod["metadata"]["name"]] = pod
        self.events.append(pod)


def test_every_gang_ends_whole_or_unbound(pytestconfig):
    for seed in range(pytestconfig.getoption("storms")):
        print("seed", seed)
        outage = Outage(seed)
        for _ in range(300):
            outage.step()
        outage.failing = 0
        while outage.writes or outage.events or outage.harness.now < 60:
            outage.step()
        pods = [pod for pod in outage.stored.values() if "nodeName" in pod["spec"]]
        members = Counter(pod["metadata"].get("labels", {}).get(LABEL) for pod in pods)
        assert all(members[gang] in (0, size) for gang, size in outage.sizes.items())
        assert len(pods) == 12
        assert outage.harness.holds_nothing()
