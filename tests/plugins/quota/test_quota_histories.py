"""Random teams, gangs, priorities and departures, judged by a plain reading of the rules.

Victims take a while to end, and their controllers replace them at once. The checks go by the history's
own records.
"""

import itertools
import math
import random
from collections import Counter
from dataclasses import dataclass, replace

import pytest

from scheduler.engine import effects
from scheduler.engine.requeue import evaluator
from scheduler.model.kind import Served
from scheduler.plugins.gangs.kinds import POD_GROUP
from scheduler.plugins.quota.report import team_uses
from tests.support.engine import GPU, TERMINATING, EngineHarness, time_for, with_args
from tests.support.gangs import LABEL
from tests.support.quotas import SHARING
from tests.support.team_cluster import gang, job, nodes, quota

NODE = Counter({GPU: 8, "cpu": 16})
TEAMS, OUTSIDER = "abc", "x"


@dataclass(eq=False)
class Pod:
    name: str
    asks: Counter
    priority: int
    gang: str = ""
    node: str = ""
    nominated: str = ""
    # Chosen as a victim, and then terminating.
    doomed: bool = False
    terminating: bool = False

    @property
    def team(self):
        return self.name[0]

    def manifest(self):
        fields = {
            "labels": {LABEL: self.gang} if self.gang else {},
            "node": self.node,
            "priority": self.priority,
        }
        metadata = {"uid": self.name} | (TERMINATING if self.terminating else {})
        pod = job(self.name, self.asks[GPU], cpu=self.asks["cpu"], metadata=metadata, **fields)
        return pod | {"status": {"nominatedNodeName": self.nominated}}


def total(pods):
    return sum((pod.asks for pod in pods), Counter())


def subsets(items):
    return itertools.chain.from_iterable(itertools.combinations(items, n) for n in range(len(items) + 1))


class History:
    def __init__(self, seed):
        self.rng, self.seed, self.serial = random.Random(seed), seed, itertools.count()
        self.counted = [GPU, "cpu"] if seed % 3 == 0 else [GPU]
        self.nodes = [f"n{i}" for i in range(self.rng.randint(2, 4))]
        self.pods, self.gangs, self.min, self.max = {}, {}, {}, {}
        # The pods that have evicted and are not bound yet.
        self.causes, self.seen = set(), Counter()
        for team in TEAMS:
            self.set_quota(team)
        self.start_leader()

    def start_leader(self):
        holds = {"saveRoomAfterSeconds": 20 * (self.seed % 4 == 3), "replacementSeconds": 0}
        profile = SHARING | with_args(Coscheduling=holds)
        self.harness = EngineHarness(profile=profile, seed=self.seed)
        self.harness.engine.upsert(Served(POD_GROUP.key), 0)
        objects = [*nodes(len(self.nodes), cpu=NODE["cpu"]), *map(self.quota, TEAMS)]
        objects += [gang(name, size)[0] for name, size in self.gangs.items()]
        objects += [pod.manifest() for pod in self.pods.values()]
        self.harness.put(*self.rng.sample(objects, len(objects)))

    def set_quota(self, team):
        whole = {each: NODE[each] * len(self.nodes) for each in self.counted}
        self.min[team] = Counter({each: self.rng.randint(0, whole[each] // 2) for each in whole})
        self.max[team] = self.rng.choice([None, None, self.rng.randint(self.min[team][GPU], whole[GPU])])

    def quota(self, team):
        return quota(team, dict(self.min[team]), self.max[team], weight=1 + TEAMS.index(team))

    # The truth.

    def running(self, team):
        return [pod for pod in self.pods.values() if pod.team == team and pod.node]

    def members(self, name):
        return [pod for pod in self.pods.values() if pod.gang == name and not pod.doomed]

    def is_within_max(self, unit):
        most, wants = self.max.get(unit[0].team), total(unit)[GPU]
        return most is None or not wants or total(self.running(unit[0].team))[GPU] + wants <= most

    def is_entitled(self, unit):
        team, wants = unit[0].team, total(unit)
        asked = [each for each in self.counted if wants[each]]
        others = (pod for pod in self.pods.values() if pod.team == team and (pod.node or pod.nominated))
        used = total(pod for pod in others if pod not in unit)
        return (
            team in TEAMS
            and asked
            and all(used[each] + wants[each] <= self.min[team][each] for each in asked)
        )

    def items(self, victims):
        """Each a pod, or all of a gang that could not run without its victims."""
        found = [[pod] for pod in victims if not pod.gang]
        for name in {pod.gang for pod in victims} - {""}:
            running = [pod for pod in self.members(name) if pod.node]
            taken = [pod for pod in victims if pod.gang == name]
            is_broken = len(running) - len(taken) < self.gangs[name]
            found += [running] if is_broken else [[pod] for pod in taken]
        return found

    def is_owed(self, items):
        """Whether in some order each item uses a resource that its team still borrows."""

        def in_some_order(items, used, team):
            over = [each for each in self.counted if used[each] > self.min[team][each]]
            return not items or any(
                any(total(item)[each] for each in over)
                and in_some_order(items[:i] + items[i + 1 :], used - total(item), team)
                for i, item in enumerate(items)
                if item[0].asks not in [earlier[0].asks for earlier in items[:i] if len(earlier) == len(item)]
            )

        teams = {item[0].team for item in items}
        return OUTSIDER not in teams and all(
            in_some_order(
                [item for item in items if item[0].team == team],
                total(pod for pod in self.running(team) if not pod.doomed),
                team,
            )
            for team in teams
        )

    def places(self, pod, node, gone=()):
        free = NODE - total(each for each in self.pods.values() if each.node == node and each not in gone)
        return min(free[each] // amount for each, amount in (+pod.asks).items())

    def waiting_units(self):
        waiting = [pod for pod in self.pods.values() if not pod.node]
        yield from ([pod] for pod in waiting if not pod.gang)
        for name, size in self.gangs.items():
            ready = [pod for pod in waiting if pod.gang == name]
            if ready and len(self.members(name)) >= size:
                yield ready[: max(size - len(self.members(name)) + len(ready), 1)]

    # What happens.

    def put(self, *pods):
        for pod in pods:
            self.pods[pod.name] = pod
            self.harness.put(pod.manifest())

    def delete(self, *pods):
        for pod in pods:
            self.harness.delete(self.pods.pop(pod.name).manifest())

    def submit(self):
        rng = self.rng
        name = f"{rng.choice(TEAMS * 3 + OUTSIDER)}{next(self.serial)}"
        asks = Counter({GPU: rng.choice([0, 1, 1, 2, 2, 4, 4, 8]), "cpu": rng.choice([2, 2, 2, 4, 8])})
        priority = rng.choice([0, 0, 0, 5, 9])
        if rng.random() < 0.7:
            self.put(Pod(name, asks, priority))
            return
        size = self.gangs[name] = rng.randint(2, 3)
        self.harness.put(gang(name, size)[0])
        self.put(*(Pod(f"{name}-{i}", asks, priority, name) for i in range(size + rng.choice([0, 0, 1]))))

    def depart(self):
        """A whole job, and none that is still owed its room."""
        if running := [pod for pod in self.pods.values() if pod.node and not pod.doomed]:
            pod = self.rng.choice(running)
            pods = self.members(pod.gang) if pod.gang else [pod]
            if self.causes.isdisjoint(pods):
                self.delete(*pods)

    def evict(self):
        victims = [pod for pod in self.pods.values() if pod.doomed and not pod.terminating]
        for pod in victims:
            pod.terminating = True
        self.put(*victims)
        for pod in victims:
            name = f"{pod.team}{next(self.serial)}"
            self.put(replace(pod, name=name, node="", nominated="", doomed=False, terminating=False))

    def end_victim(self):
        if victims := [pod for pod in self.pods.values() if pod.terminating]:
            self.delete(self.rng.choice(victims))

    def fail_over(self):
        self.evict()
        self.seen["failover in mid-reclaim"] += bool(self.causes)
        self.start_leader()

    def step(self):
        events = {self.submit: 30, self.depart: 10, self.evict: 15, self.end_victim: 15, self.fail_over: 2}
        events[lambda: self.harness.wait(self.rng.choice([0.1, 2, 11]))] = 10
        self.rng.choices(list(events), list(events.values()))[0]()
        for _ in range(self.rng.randrange(5)):
            self.schedule()

    def schedule(self):
        engine = self.harness.engine
        busy = engine.schedule_one(self.harness.now, elapsed=time_for([1, 50][self.seed % 2]))
        batch = engine.take_effects()
        for effect in batch:
            if isinstance(effect, effects.ReportFailure | effects.ClearNomination):
                self.seen[getattr(effect, "reason", "")] += 1
                self.pods[effect.pod.name].nominated = engine.get_nominated_node(effect.pod.uid)
                self.put(self.pods[effect.pod.name])
        self.note_evictions([effect for effect in batch if isinstance(effect, effects.EvictVictims)])
        for effect in batch:
            if isinstance(effect, effects.BindPod):
                pod = self.pods[effect.pod.name]
                assert self.is_within_max([pod]), f"{pod} passes its team's max"
                assert self.places(pod, effect.node), f"{pod} overfills {effect.node}"
                pod.node, pod.nominated = effect.node, ""
                self.causes.discard(pod)
                self.put(pod)
        return busy

    def note_evictions(self, evictions):
        """Those of one step are for one unit."""
        if not evictions:
            return
        cause = self.pods[evictions[0].pod.name]
        unit = [pod for pod in self.members(cause.gang) if pod.nominated] if cause.gang else [cause]
        named = dict.fromkeys(self.pods[victim.name] for effect in evictions for victim in effect.victims)
        victims = [pod for pod in named if not pod.doomed]
        own = [pod for pod in victims if pod.team == cause.team]
        assert all(pod.priority < cause.priority for pod in own)
        items = self.items(victims)
        assert {pod for item in items for pod in item} == set(victims), "a gang is left with too few members"
        if others := [item for item in items if item[0] not in own]:
            assert self.is_entitled(unit), f"{unit} reclaims and is not entitled"
            assert self.is_owed(others), f"{others} are not owed to {unit}"
        self.seen.update(
            ["priority"] * bool(own) + ["reclaim by a gang" if cause.gang else "reclaim"] * bool(others)
        )
        self.seen["reclaim of a gang"] += any(len(item) > 1 for item in others)
        if cause.team != OUTSIDER:
            # Without a quota, a higher priority may take the room, as it may under kube-scheduler.
            self.causes.update(unit)
        # A spare member is of no use once its gang has been evicted.
        broken = {item[0].gang for item in items if len(item) > 1}
        self.causes = {pod for pod in self.causes if pod.gang not in broken}
        for pod in victims:
            pod.doomed = True

    def settle(self):
        """With no new work and no departure."""
        quiet = 0
        for _ in range(200):
            while self.schedule():
                pass
            quiet = 0 if any(pod.doomed for pod in self.pods.values()) else quiet + 1
            if quiet == 12:
                return
            self.evict()
            self.end_victim()
            self.harness.wait(4)
        pytest.fail("the cluster does not come to rest")

    def check_at_rest(self):
        assert not self.causes, "it has evicted and is not bound"
        uses = team_uses(self.harness.engine.cluster)
        assert [uses[team].used[GPU] for team in TEAMS] == [total(self.running(team))[GPU] for team in TEAMS]
        if self.harness.engine.count_reservations()["saved"]:
            # Work that fits may then have to wait.
            self.seen["saved"] += 1
            return
        for unit in filter(self.is_within_max, self.waiting_units()):
            pod = unit[0]
            assert sum(self.places(pod, node) for node in self.nodes) < len(unit), f"{unit} fits"
            if self.is_entitled(unit):
                self.seen["entitled and waiting"] += 1
                assert not self.could_reclaim(unit), f"reclaim could place {unit}"

    def could_reclaim(self, unit):
        """For a gang, only where the order of its members' victims cannot matter: all borrowers may go."""
        pod = unit[0]
        others = [each for each in self.pods.values() if each.node and each.team not in (pod.team, OUTSIDER)]
        if len(unit) > 1:
            # Even the largest item goes while its team still borrows something that all its pods use.
            def is_sure(team):
                theirs = self.running(team)
                return any(not self.min[team][r] and all(p.asks[r] for p in theirs) for r in self.counted)

            gone = [each for each in others if is_sure(each.team)]
            return sum(self.places(pod, node, gone) for node in self.nodes) >= len(unit)
        return any(
            self.places(pod, node, victims) and self.is_owed(self.items(victims))
            for node in self.nodes
            for victims in subsets([each for each in others if each.node == node])
        )


# A circle of evictions through a team's own preemption; a spare member of a gang that reclaimed twice.
RARE = 301, 1948


@pytest.mark.parametrize("part", range(4))
def test_max_holds_only_what_is_owed_is_reclaimed_and_the_cluster_comes_to_rest(
    part, pytestconfig, monkeypatch
):
    # The five-minute sweep would hide a lost wake-up.
    monkeypatch.setattr(evaluator, "_MAX_UNSCHEDULABLE_SECONDS", math.inf)
    count, seen = pytestconfig.getoption("storms") // 4, Counter()
    for seed in (*range(part * count, (part + 1) * count), *RARE[part::4]):
        print("seed", seed)
        history = History(seed)
        for _ in range(4):
            for _ in range(25):
                history.step()
            history.settle()
            history.check_at_rest()
            history.set_quota(team := history.rng.choice(TEAMS))
            history.harness.put(history.quota(team))
        seen += history.seen
        history.settle()
        history.delete(*history.pods.values())
        assert not any(
            vars(history.harness.engine.cluster.teams.usage)[each] for each in ("_uses", "_nominees")
        )
    wanted = {"reclaim", "reclaim by a gang", "reclaim of a gang", "priority", "QuotaExceeded"}
    assert wanted | {"entitled and waiting", "failover in mid-reclaim", "saved"} <= set(+seen)
