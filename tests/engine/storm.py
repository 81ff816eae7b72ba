"""Random histories of gangs, volumes, extenders, Permit waits, preemption, quotas, resizes and failovers.

The storm holds the truth as manifests, and answers the engine's effects late, out of order or not at all.
Its checks read the manifests, never the engine's own view.
"""

import itertools
import random
from collections import Counter

from scheduler.engine import effects
from scheduler.framework.extender import ExtenderError, Failure, NodeVerdicts, VictimVerdicts
from scheduler.framework.interface import Permit, PostBind, Reject, Reserve, Wait
from scheduler.framework.spec import Spec
from scheduler.model.async_writes import Notice
from scheduler.model.kind import Served
from scheduler.plugins.gangs.kinds import POD_GROUP
from scheduler.plugins.storage.index import StorageIndex
from tests.support import make_container, make_node, make_pod
from tests.support.engine import (
    TERMINATING,
    EngineHarness,
    away_from,
    bound,
    edited,
    named,
    namespace,
    pod_term,
    time_for,
    with_args,
)
from tests.support.gangs import LABEL, PREFERRED_TOPOLOGY, REQUIRED_TOPOLOGY, make_group
from tests.support.quotas import make_quota
from tests.support.storage import DRIVER, SELECTED_NODE, make_claim, make_class, make_volume, mounts

NODES = [f"n{i}" for i in range(5)]
CPU = 4
RACKS = dict(zip(NODES, "aabbb", strict=True))
REPLACEMENT_SECONDS = 15
LICENCE = "example.com/licence"
UNLICENSED = "n0"
EXTENDER = {
    "urlPrefix": "http://127.0.0.1:9",
    "weight": 1,
    **{f"{verb}Verb": verb for verb in ("filter", "prioritize", "preempt", "bind")},
    "managedResources": [{"name": LICENCE, "ignoredByScheduler": True}],
}


class Turnstile(Permit):
    """While the namespace `gate` is not open, it holds or rejects pods by their label."""

    spec = Spec("Turnstile")

    def permit(self, pod, node, cluster):
        if cluster.objects.namespace_labels("gate").get("open"):
            return None
        return {"wait": Wait(30), "reject": Reject("the gate is shut")}.get(pod.labels.get("gate"))


class Bookkeeper(Reserve, PostBind):
    spec = Spec("Bookkeeper")

    def __init__(self, args):
        self.reserved = set()

    def reserve(self, pod, node, cluster):
        assert pod.uid not in self.reserved
        self.reserved.add(pod.uid)

    def unreserve(self, pod, node, cluster):
        self.reserved.discard(pod.uid)

    post_bind = unreserve


def racked_node(name, **fields):
    return make_node(name, labels={"rack": RACKS[name]}, **fields)


def is_in_one_rack(pod):
    return REQUIRED_TOPOLOGY in pod["metadata"].get("annotations", {})


def priority(pod):
    return pod["spec"].get("priority", 0)


def cpu(pod):
    return int(pod["spec"]["containers"][0]["resources"]["requests"]["cpu"])


def licensed(pod):
    return LICENCE in pod["spec"]["containers"][0]["resources"]["requests"]


def name_of(obj):
    return obj["metadata"]["name"]


def gang_of(pod):
    return pod["metadata"]["labels"].get(LABEL)


def terminating(pod):
    return "deletionTimestamp" in pod["metadata"]


def repel(one, other):
    return any(
        "affinity" in a["spec"] and "db" in b["metadata"]["labels"].values()
        for a, b in ((one, other), (other, one))
    )


class Storm:
    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.seed = seed
        self.objects = {}
        self.arriving = []
        self.seen = Counter()
        self._serial = itertools.count()
        self._by_eviction = seed % 3 == 0
        self._members_per_step = [1, 2, 50][seed // 3 % 3]
        self._has_quota = seed % 5 == 4
        self._start_leader()
        if self._has_quota:
            self.put(make_quota("default", {"cpu": self.rng.choice([0, 10, 99])}, {"cpu": 99}))
        self.put(make_class("dynamic", DRIVER), make_class("local"), *map(racked_node, NODES))
        self.put(*(make_volume(f"local-{i}", "local", node=NODES[i % len(NODES)]) for i in range(10)))

    def _start_leader(self):
        profile = with_args(
            DefaultPreemption={"neverViolateBudgets": self._by_eviction},
            Coscheduling={
                "replacementSeconds": REPLACEMENT_SECONDS,
                "saveRoomAfterSeconds": 20 * (self.seed % 4 == 1),
            },
        )
        plugins = [Turnstile, Bookkeeper]
        if self._has_quota:
            profile["plugins"] = {
                "multiPoint": {"enabled": named("Turnstile", "Bookkeeper", "CapacityScheduling")}
            }
        self.harness = EngineHarness(plugins=plugins, profile=profile, extenders=[EXTENDER], seed=self.seed)
        self.engine = self.harness.engine
        self.engine.nominate_waiting_pods(self.seed % 2 == 1)
        self.engine.upsert(Served(POD_GROUP.key), 0)
        # Effects that are yet to be answered, each with the pod as it was then.
        self.in_flight = []
        self.harness.put(*self.rng.sample(list(self.objects.values()), len(self.objects)))

    # The truth.

    def all(self, kind):
        return [obj for (each, _), obj in self.objects.items() if each == kind]

    def pod(self, name):
        return self.objects.get(("Pod", name))

    def pending(self):
        return [pod for pod in self.all("Pod") if "nodeName" not in pod["spec"] and not terminating(pod)]

    def on(self, node):
        """The pods that are bound there, or will be if their Binding arrives."""
        sent = [pod for effect, pod in self.in_flight if self._will_bind(effect, pod) and effect.node == node]
        return [pod for pod in self.all("Pod") if pod["spec"].get("nodeName") == node] + sent

    def _will_bind(self, effect, pod):
        """A Binding carries a resourceVersion, so an edit to the pod defeats it."""
        now = self.pod(effect.pod.name)
        return (
            isinstance(effect, effects.BindPod)
            and now
            and (now["spec"], now["metadata"]) == (pod["spec"], pod["metadata"])
        )

    def put(self, *objects):
        for obj in objects:
            self.objects[obj["kind"], name_of(obj)] = obj
            self.harness.put(obj)

    def delete(self, obj):
        self.harness.delete(self.objects.pop((obj["kind"], name_of(obj))))

    # What happens.

    def step(self):
        events = {
            self._new_gang: 3,
            self._new_pod: 5,
            self._arrive: 25,
            self._answer_one: 35,
            self._edit_pod: 4,
            self._end_pod: 9,
            self._neighbour_binds: 2,
            self._change_node: 2,
            self._swing_gate: 2,
            lambda: self.harness.wait(self.rng.choice([0.1, 0.1, 2, 11])): 12,
            self._fail_over: 0.7,
        }
        self.rng.choices(list(events), list(events.values()))[0]()
        self._collect()
        for _ in range(self.rng.randrange(4)):
            self._schedule()

    def _pod_and_claim(self, name, labels, annotations=None, **spec):
        rng, made = self.rng, []
        if rng.random() < 0.15:
            labels = labels | {"gate": rng.choice(["wait", "wait", "reject"])}
        if rng.random() < 0.2:
            made.append(make_claim(name, rng.choice(["dynamic", "dynamic", "local"])))
            spec["volumes"] = mounts(name)
        metadata = {"uid": name, "annotations": annotations or {}}
        return [*made, make_pod(name, labels=labels, metadata=metadata, **spec)]

    def _needs(self):
        rng = self.rng
        requests = {LICENCE: 1} if rng.random() < 0.3 else None
        return {"cpu": rng.choice([1, 1, 2]), "priority": rng.choice([0, 0, 5, 9]), "requests": requests}

    def _new_gang(self):
        name, size, needs = f"g{next(self._serial)}", self.rng.randint(2, 5), self._needs()
        self.arriving.append(make_group(name, size, scheduleTimeoutSeconds=20))
        topology = self.rng.choice([{}, {}, {REQUIRED_TOPOLOGY: "rack"}, {PREFERRED_TOPOLOGY: "rack"}])
        for i in range(size + self.rng.choice([0, 0, 2])):
            self.arriving += self._pod_and_claim(f"{name}-{i}", {LABEL: name}, topology, **needs)

    def _new_pod(self):
        labels, spec = self.rng.choice(
            [({}, {}), ({"app": "db"}, {}), ({}, {"affinity": away_from(pod_term("db"))})]
        )
        self.put(*self._pod_and_claim(f"p{next(self._serial)}", labels, **spec, **self._needs()))

    def _arrive(self):
        if self.arriving:
            self.put(self.arriving.pop(self.rng.randrange(min(len(self.arriving), 6))))

    def _edit_pod(self):
        if not (pods := self.pending()):
            return
        assumed = [pod for pod in pods if name_of(pod) in self.engine.cluster.assumed]
        pod = self.rng.choice(assumed or pods)
        self.seen["edited while assumed"] += bool(assumed)
        if self.rng.random() < 0.25:
            self.put(edited(pod, metadata=TERMINATING))
        else:
            resized = make_container(
                cpu=self.rng.randint(1, 3), requests={LICENCE: 1} if licensed(pod) else None
            )
            self.put(edited(pod, spec={"containers": [resized]}))

    def _end_pod(self):
        pods = self.all("Pod")
        if pods := [pod for pod in pods if terminating(pod)] or pods:
            self.delete(self.rng.choice(pods))

    def _neighbour_binds(self):
        """Another scheduler knows nothing of the pods that wait, and may also place a gang's member."""
        node, labels = self.rng.choice(NODES), {"app": "db"}
        if (groups := self.all("PodGroup")) and self.rng.random() < 0.5:
            labels = {LABEL: name_of(self.rng.choice(groups))}
        pod = make_pod(
            name := f"theirs{next(self._serial)}", cpu=1, node=node, labels=labels, metadata={"uid": name}
        )
        if self._fits(pod, node, self.on(node)):
            self.put(pod)

    def _change_node(self):
        name, roll = self.rng.choice(NODES), self.rng.random()
        if roll < 0.2 and (node := self.objects.get(("Node", name))):
            self.delete(node)
        else:
            self.put(racked_node(name, taints=["sick:NoSchedule"] if roll < 0.4 else []))

    def _swing_gate(self):
        self.put(namespace("gate", open=self.rng.choice(["", "yes"])))

    def _fail_over(self):
        """The last leader's writes land, or never do, before the next leader has synced."""
        self.seen["failover"] += 1
        for effect, pod in self.in_flight:
            if self._will_bind(effect, pod) and self.rng.random() < 0.5:
                self.objects["Pod", name_of(pod)] = bound(self.pod(name_of(pod)), effect.node)
        self._start_leader()

    def _schedule(self):
        idle = self.engine.is_idle
        busy = self.engine.schedule_one(self.harness.now, elapsed=time_for(self._members_per_step))
        assert not (idle and (busy or self.engine.take_effects())), "work that the service would miss"
        self._collect()
        return busy

    def _collect(self):
        while batch := self.engine.take_effects():
            for effect in batch:
                self._receive(effect)
            self._check_gangs_go_whole(batch)
            self._check_gangs_are_evicted_whole(batch)
        self._check_that_nothing_is_left_behind()

    def _receive(self, effect):
        pod = self.pod(effect.pod.name)
        self.seen[type(effect).__name__, "gang" if LABEL in effect.pod.labels else "pod"] += 1
        assert not isinstance(effect, effects.ReportPluginError), effect.message
        if isinstance(effect, effects.ReportFailure | effects.ClearNomination):
            assert "AssertionError" not in getattr(effect, "message", "")
            if pod is not None:
                self.put(
                    edited(pod, status={"nominatedNodeName": self.engine.get_nominated_node(effect.pod.uid)})
                )
        elif isinstance(effect, effects.ReportWaiting):
            if node := self.engine.get_waiting_node(effect.pod.uid):
                self.put(edited(pod, status={"nominatedNodeName": node}))
        elif not isinstance(effect, effects.ReportSkipped | Notice):
            if isinstance(effect, effects.BindPod):
                self._check_binding(pod, effect)
            elif isinstance(effect, effects.EvictVictims):
                assert all(victim.priority < effect.pod.priority for victim in effect.victims)
                assert not (licensed(pod) and effect.node == UNLICENSED)
            self.in_flight.append((effect, pod))

    def _answer_one(self, failing=0.1):
        if not self.in_flight:
            return
        effect, pod = self.in_flight.pop(self.rng.randrange(len(self.in_flight)))
        fails, now, uid = self.rng.random() < failing, self.harness.now, effect.pod.uid
        match effect:
            case effects.BindPod() if not fails and self._will_bind(effect, pod):
                self.put(bound(self.pod(name_of(pod)), effect.node))
            case effects.SendWrites() if not fails and self._write(*effect.writes):
                pass
            case effects.BindPod() | effects.SendWrites():
                self.engine.abandon(uid, effect.attempts, "refused", now)
            case effects.EvictVictims() | effects.FinishEviction() if fails:
                self.engine.eviction_failed(uid, effect.victims, "refused", now)
            case effects.EvictVictims() | effects.FinishEviction():
                reason = "EvictionByEvictionAPI" if effect.by_eviction else "PreemptionByScheduler"
                mark = {"conditions": [{"type": "DisruptionTarget", "status": "True", "reason": reason}]}
                for victim in filter(None, (self.pod(each.name) for each in effect.victims)):
                    self.put(edited(victim, metadata=TERMINATING, status=mark))
            case _ if fails:
                self.engine.answer(uid, ExtenderError("down"))
            case effects.AskAboutNodes():
                failures = {UNLICENSED: Failure("no licence", resolvable=False)}
                scores = {node: self.rng.randrange(100) for node in effect.nodes}
                self.engine.answer(
                    uid, NodeVerdicts(frozenset(effect.nodes) - {UNLICENSED}, failures, scores)
                )
            case effects.AskAboutVictims():
                chosen = {node: each for node, each in effect.candidates.items() if node != UNLICENSED}
                self.engine.answer(uid, VictimVerdicts(chosen))

    def _write(self, write):
        """As the PV controller and a provisioner. False if another write got there first."""
        target = write.path.rpartition("/")[2]
        if reference := write.body.get("spec", {}).get("claimRef"):
            claim, volume = reference["name"], self.objects["PersistentVolume", target]
        else:
            claim = target
            volume = make_volume(
                f"new-{claim}", "dynamic", node=write.body["metadata"]["annotations"][SELECTED_NODE]
            )
        if (
            "claimRef" in volume["spec"]
            or "volumeName" in self.objects["PersistentVolumeClaim", claim]["spec"]
        ):
            return False
        self.put(edited(volume, spec={"claimRef": {"namespace": "default", "name": claim}}))
        self.put(make_claim(claim, volume["spec"]["storageClassName"], volume=name_of(volume)))
        return True

    def settle(self):
        """Open the gate, answer everything and let the victims leave, until the engine has nothing to do."""
        self.put(namespace("gate", open="yes"))
        quiet = 0
        for _ in range(500):
            self.harness.wait(0.1 if self.in_flight or self.engine.waiting else 11)
            self._collect()
            quiet = 0 if self.in_flight or self.engine.waiting else quiet + 1
            while self._schedule():
                quiet = 0
            while self.in_flight:
                self._answer_one(failing=0)
                self._collect()
            for pod in filter(terminating, self.all("Pod")):
                self.delete(pod)
                quiet = 0
            if quiet == 3:
                return
        raise AssertionError("the engine never comes to rest")

    # The checks.

    def _volume_nodes(self, pod):
        """Where its claim has or can get a volume. None if that is anywhere."""
        if "volumes" not in pod["spec"]:
            return None
        if (claim := self.objects.get(("PersistentVolumeClaim", name_of(pod)))) is None:
            return set()
        if name := claim["spec"].get("volumeName"):
            volumes = [self.objects["PersistentVolume", name]]
        elif claim["spec"]["storageClassName"] == "local":
            volumes = [volume for volume in self.all("PersistentVolume") if "claimRef" not in volume["spec"]]
        else:
            return None
        terms = (volume["spec"]["nodeAffinity"]["required"]["nodeSelectorTerms"][0] for volume in volumes)
        return {term["matchExpressions"][0]["values"][0] for term in terms}

    def _fits(self, pod, name, others):
        node, reached = self.objects.get(("Node", name)), self._volume_nodes(pod)
        return (
            node is not None
            and not node.get("spec", {}).get("taints")
            and cpu(pod) + sum(map(cpu, others)) <= CPU
            and not any(repel(pod, other) for other in others)
            and not (licensed(pod) and name == UNLICENSED)
            and (reached is None or name in reached)
        )

    def _check_binding(self, pod, effect):
        assert not terminating(pod)
        assert self._fits(pod, effect.node, self.on(effect.node)), (
            f"{name_of(pod)} does not fit {effect.node}"
        )
        assert (effect.extender is not None) == licensed(pod)
        if is_in_one_rack(pod) and ("PodGroup", gang_of(pod)) in self.objects:
            assert self._racks_of(gang_of(pod)) <= {RACKS[effect.node]}
        if "volumes" in pod["spec"]:
            assert "volumeName" in self.objects["PersistentVolumeClaim", name_of(pod)]["spec"]

    def _members(self, gang):
        """With the node of each."""
        nodes = map(name_of, self.all("Node"))
        return [
            (pod, node)
            for node in nodes
            for pod in self.on(node)
            if gang_of(pod) == gang and not terminating(pod)
        ]

    def _racks_of(self, gang):
        return {RACKS[node] for pod, node in self._members(gang) if is_in_one_rack(pod)}

    def _check_gangs_are_evicted_whole(self, batch):
        cluster = self.engine.cluster
        victims = (
            victim for each in batch if isinstance(each, effects.EvictVictims) for victim in each.victims
        )
        for gang in {victim.labels.get(LABEL) for victim in victims if not victim.terminating}:
            if group := self.objects.get(("PodGroup", gang)):
                placed = {name_of(pod) for pod, _ in self._members(gang)} | {
                    uid
                    for uid in cluster.assumed
                    if gang_of(self.pod(uid)) == gang
                    and cluster.node(cluster.pods[uid].node_name)
                    and not cluster.pods[uid].terminating
                }
                left = len(placed - cluster.evicting)
                self.seen["evicted whole" if not left else "evicted singly"] += 1
                assert not 0 < left < group["spec"]["minMember"], gang

    def _check_gangs_go_whole(self, batch):
        for effect in batch:
            # A member beyond the minimum goes singly, whatever became of the others while it waited.
            if isinstance(effect, effects.BindPod) and self.engine._placements.by_uid[effect.pod.uid].in_gang:
                gang = effect.pod.labels[LABEL]
                placed = sum(pod.labels.get(LABEL) == gang for pod in self.engine.cluster.pods.values())
                assert placed >= self.objects["PodGroup", gang]["spec"]["minMember"]

    def _check_that_nothing_is_left_behind(self):
        """Between steps the cache holds the bound pods and those with a placement, and nothing else."""
        cluster, placements = self.engine.cluster, self.engine._placements.by_uid
        expected = {
            name_of(pod): (pod["spec"]["nodeName"], cpu(pod))
            for pod in self.all("Pod")
            if "nodeName" in pod["spec"]
        }
        expected |= {uid: (placement.node, cpu(self.pod(uid))) for uid, placement in placements.items()}
        assert {
            uid: (pod.node_name, pod.requests["cpu"] // 1000) for uid, pod in cluster.pods.items()
        } == expected
        requested = cluster.nodes.requested("cpu").view[: len(cluster)] // 1000
        assert requested.tolist() == [
            sum(n for at, n in expected.values() if at == node.name) for node in cluster.nodes.infos
        ]
        assert cluster.assumed == placements.keys() == self.engine.profiles["berth"].reserves[-1].reserved
        assert {
            promise.pod_uid for promise in cluster.get_index(StorageIndex).promises.values()
        } <= placements.keys()
        assert not any(cluster.nominated_node(uid) for uid in cluster.pods)
        for reason, places in self.engine.count_reservations().items():
            self.seen[reason] += places
        assert (
            len({pod.placeholder.owner for pod in self._placeholders() if pod.placeholder.kind == "saved"})
            <= 1
        )

    def _placeholders(self):
        return [pod for pod in self.engine.cluster.nominees.pods if pod.placeholder]

    def _kept_from(self, pod, node):
        """The pods on the node that it cannot evict, and the room that is saved there."""

        def stays(other):
            gang = gang_of(other)
            if priority(other) >= priority(pod):
                return True
            return bool(gang) and (
                gang == gang_of(pod)
                or any(priority(each) >= priority(pod) for each, _ in self._members(gang))
            )

        return [*filter(stays, self.on(node)), *self._saved(pod, node)]

    def _saved(self, pod, node):
        return [
            make_pod(each.name, cpu=each.requests["cpu"] // 1000)
            for each in self._placeholders()
            if self.engine.cluster.nominated_node(each.uid) == node
            and each.priority >= priority(pod)
            and each.labels.get(LABEL, each.name) != (gang_of(pod) or name_of(pod))
        ]

    def _open_racks(self, pod):
        return (self._racks_of(gang_of(pod)) if is_in_one_rack(pod) else None) or set(RACKS.values())

    def check_that_whatever_fits_is_bound(self):
        """Call it after `settle`. A pod that could preempt must have done so by now."""
        assert not self.engine.cluster.assumed
        # Under a quota, room is saved for lone pods too.
        waiting = {gang_of(pod) or (self._has_quota and name_of(pod)) for pod in self.pending()}
        for pod in self._placeholders():
            assert pod.placeholder.kind == "saved"
            assert pod.labels.get(LABEL, pod.name) in waiting
        assert not any(pod.get("status", {}).get("nominatedNodeName") for pod in self.pending())
        for gang, pods in itertools.groupby(
            sorted(self.pending(), key=lambda pod: gang_of(pod) or ""), gang_of
        ):
            group = self.objects.get(("PodGroup", gang))
            if gang and group is None:
                continue
            placed = sum(gang_of(pod) == gang for node in self.all("Node") for pod in self.on(name_of(node)))
            if group and (needed := group["spec"]["minMember"] - placed) > 0:
                assert (
                    self._sure_places([pod for pod in pods if self._volume_nodes(pod) is None], gang) < needed
                ), gang
                continue
            for pod, node in itertools.product(pods, NODES):
                fits = self._fits(pod, node, self._kept_from(pod, node))
                assert not (fits and RACKS[node] in self._open_racks(pod)), f"{name_of(pod)} would fit {node}"

    def _sure_places(self, members, gang):
        """How many of the members fit in whatever order they are placed, without evictions."""
        # Any member may take a place, so each place must be large enough for the largest.
        everyone = [pod for pod in self.pending() if gang_of(pod) == gang]
        largest = max(map(cpu, everyone))
        example, places = everyone[0], Counter()
        for node in NODES:
            others = [*self.on(node), *self._saved(example, node)]
            if RACKS[node] in self._open_racks(example) and all(
                self._fits(pod, node, others) for pod in members
            ):
                places[RACKS[node] if is_in_one_rack(example) else ""] += (
                    CPU - sum(map(cpu, others))
                ) // largest
        return min(len(members), max(places.values(), default=0))
