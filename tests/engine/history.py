"""A random life of a cluster, fed to one engine. `objects` is what that engine should believe."""

import itertools
from collections import Counter
from datetime import UTC, datetime

from scheduler.engine.effects import BindPod, ClearNomination, EvictVictims, ReportFailure
from scheduler.engine.engine import Engine
from scheduler.plugins.families import STORED
from tests.differential.profiles import PROFILES as DIFFERENTIAL_PROFILES
from tests.differential.random_resources import resize_status, resources
from tests.differential.random_rules import pod_affinities, rules
from tests.differential.vocabulary import (
    EFFECTS,
    GPU,
    IMAGES,
    NAMESPACE_LABELS,
    NAMESPACES,
    NODE_LABELS,
    POD_LABELS,
    REVISION,
    TAINTS,
    Dice,
)
from tests.engine import reference
from tests.support import make_node, make_pod
from tests.support.engine import (
    HOSTNAME,
    TERMINATING,
    bound,
    budget,
    configure,
    edited,
    manifest,
    namespace,
    service,
)
from tests.support.in_process import parse_object, score_table

_EVERY_CANDIDATE = {"name": "DefaultPreemption", "args": {"minCandidateNodesPercentage": 100}}
# The reference knows the plugins' arguments, and not the rules for enabling them.
PROFILES = {
    profile["schedulerName"]: profile | {"pluginConfig": [*profile["pluginConfig"], _EVERY_CANDIDATE]}
    for profile in DIFFERENTIAL_PROFILES
    if set(profile["plugins"]) <= {"reserve", "preBind"}
}
_PREEMPTED = {"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"}


def _key(obj):
    return obj["kind"], obj["metadata"]["name"]


def _verdict(decision):
    preemption = decision.preemption
    return reference.Verdict(
        sorted(decision.feasible_nodes()),
        score_table(decision),
        decision.message,
        preemption and (preemption.node, [victim.name for victim in preemption.victims]),
    )


class History:
    def __init__(self, seed, node_names):
        self.rng, self.node_names = Dice(seed), [f"node-{i}" for i in range(node_names)]
        self.profiles = configure(*PROFILES.values()).profiles
        self.engine = Engine(self.profiles, STORED, seed=seed)
        self.objects, self.assumed = {}, {}
        self.now = 0.0
        self.seen = Counter()
        self._serial = itertools.count()
        self._hints = []

    def put(self, obj):
        self.objects[_key(obj)] = obj
        self.engine.upsert(parse_object(obj), self.now)

    def delete(self, obj):
        self.assumed.pop(obj["metadata"]["name"], None)
        self.engine.delete(parse_object(self.objects.pop(_key(obj))), self.now)
        self._carry_out(self.engine.take_effects())

    def all(self, kind):
        return [obj for obj in self.objects.values() if obj["kind"] == kind]

    def pending(self):
        return [pod for pod in self.all("Pod") if "nodeName" not in pod["spec"]]

    def expected(self, pod):
        return reference.decide(list(self.objects.values()), PROFILES[pod["spec"]["schedulerName"]], pod)

    def check(self, count):
        """The long-lived engine, a fresh one and the reference must agree, about old probes and new."""
        fresh = Engine(self.profiles, STORED)
        for obj in self.rng.sample(list(self.objects.values()), len(self.objects)):
            fresh.upsert(parse_object(obj), 0)
        self._hints = [*self._hints[-count:], self._incoming()]
        for pod in self._hints + self.pending()[:1]:
            expected, decision = self.expected(pod), self.engine.decide(parse_object(pod))
            assert _verdict(decision) == expected
            assert decision.node in (expected.best() or [None])
            assert _verdict(fresh.decide(parse_object(pod))) == expected
            self.seen.update([*expected.scores, "placed" if decision.node else "refused"])

    def step(self):
        self.now += self.rng.random()
        self.engine.tick(self.now)
        events = [self._change_node, self.add_pod, self._change_pod, self._change_other, self._submit]
        self.rng.choices([*events, self._settle, self.schedule], [3, 3, 3, 2, 2, 2, 4])[0]()

    def add_node(self, name):
        rng = self.rng
        node = make_node(
            name,
            cpu=rng.choice(["0", "1", "2", "2", "3900m", "8"]),
            memory=rng.choice(["0", "4Gi", "7901234Ki", "16G", "16G", "1Ti"]),
            pods=rng.choice([110, 110, 3, 5]),
            resources=rng.labels(
                {"ephemeral-storage": ["20Gi"], GPU: [0, 2, 4], "hugepages-2Mi": ["1Gi"]}, 0.6
            ),
            labels=rng.labels(NODE_LABELS, 0.9),
            taints=[
                f"{key}={rng.choice(values)}:{effect}"
                for key, values in TAINTS.items()
                for effect in EFFECTS
                if rng.chance(0.12 if effect == "PreferNoSchedule" else 0.02)
            ],
            unschedulable=rng.chance(0.05),
        )
        if rng.chance(0.04):
            del node["metadata"]["labels"][HOSTNAME]
        node["status"]["images"] = [{"names": n, "sizeBytes": size} for n, size in rng.some(IMAGES, 0, 2)]
        self.put(node)

    def add_pod(self):
        """Its node may not exist."""
        affinity = pod_affinities(self.rng, required=0.07, preferred=0.15)
        self.put(self._pod(node=self.rng.choice(self.node_names), affinity=affinity))

    def schedule(self):
        """One cycle, which must do what the reference does. False if no pod was ready."""
        # A step that only reviews waiting pods has no effect.
        while not (effects := self.engine.take_effects()):
            if not self.engine.schedule_one(self.now):
                return False
        first, *others = effects
        pod = self.objects["Pod", first.pod.name]
        expected = self.expected(pod)
        if isinstance(first, BindPod):
            assert first.node in expected.best()
            self.assumed[first.pod.name] = pod, first
            self.objects[_key(pod)] = bound(pod, first.node)
            self.seen["took its nominated node"] += first.node == pod["status"].get("nominatedNodeName")
        else:
            assert (first.reason, first.message) == ("Unschedulable", expected.message)
            if expected.preemption:
                assert first.nominated_node == expected.preemption[0]
                self.seen["preempted"] += 1
        self._carry_out([first, *others])
        return True

    def _carry_out(self, effects):
        for effect in effects:
            if isinstance(effect, ReportFailure | ClearNomination):
                node = getattr(effect, "nominated_node", "")
                self.put(edited(self.objects["Pod", effect.pod.name], status={"nominatedNodeName": node}))
            elif isinstance(effect, EvictVictims):
                for victim in effect.victims:
                    self.assumed.pop(victim.name, None)
                    pod = self.objects["Pod", victim.name]
                    self.put(edited(pod, metadata=TERMINATING, status={"conditions": [_PREEMPTED]}))

    def _labels(self):
        return self.rng.labels({**POD_LABELS, REVISION: ["1", "2"]}, 0.85)

    def _pod(self, **fields):
        rng, serial = self.rng, next(self._serial)
        # Distinct start times leave preemption no ties.
        started = datetime.fromtimestamp(rng.randrange(1000) * 10**5 + serial, UTC).isoformat()
        return make_pod(
            f"pod-{serial}",
            namespace=rng.choices(NAMESPACES, [5, 2, 1])[0],
            labels=self._labels(),
            priority=rng.choice([-5, 0, 0, 10, 100] if "node" in fields else [0, 10, 100, 1000]),
            status={"startTime": started},
            **resources(rng, greed=0.05),
            **rng.fields(overhead=(0.1, {"cpu": "130m", "memory": "120Mi"})),
            **fields,
        )

    def _incoming(self, profiles=tuple(PROFILES)):
        rng = self.rng
        pod = self._pod(
            schedulerName=rng.choice(profiles),
            **rules(rng, self.node_names),
            **rng.fields(preemptionPolicy=(0.1, "Never")),
        )
        if rng.chance(0.4):
            pod["spec"]["containers"][0]["resources"]["requests"]["cpu"] = rng.choice(["1", "2", "3", "7"])
        if rng.chance(0.3):
            owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "owner", "controller": True}
            pod["metadata"]["ownerReferences"] = [owner]
        return pod

    def _submit(self):
        rng = self.rng
        if len(self.pending()) > 5:
            self.delete(rng.choice(self.pending()))
        # As upstream, a change to a Service wakes no pod, though it can change its default constraints.
        pod = self._incoming([name for name in PROFILES if name != "listed-spread"])
        pod["status"] |= rng.fields(nominatedNodeName=(0.3, rng.choice(self.node_names)))
        self.put(pod)

    def _settle(self):
        if not self.assumed:
            return
        pod, binding = self.assumed.pop(self.rng.choice(list(self.assumed)))
        if self.rng.chance(0.3):
            self.objects[_key(pod)] = pod
            self.engine.abandon(binding.pod.uid, binding.attempts, "refused", self.now)
            self._carry_out(self.engine.take_effects())
        else:
            self.put(bound(pod, binding.node if self.rng.chance(0.8) else self.rng.choice(self.node_names)))

    def _change_node(self):
        rng = self.rng
        name = rng.choice(self.node_names)
        node = self.objects.get(("Node", name))
        if node and rng.chance(0.3):
            self.delete(node)
        elif node and rng.chance(0.4):
            self.put(edited(node, metadata={"labels": {HOSTNAME: name, **rng.labels(NODE_LABELS, 0.9)}}))
        else:
            self.add_node(name)

    def _change_pod(self):
        rng = self.rng
        placed = [pod for pod in self.all("Pod") if "nodeName" in pod["spec"]]
        if not placed:
            return
        dying = [pod for pod in placed if "deletionTimestamp" in pod["metadata"]]
        if dying and rng.chance(0.4):
            self.delete(rng.choice(dying))
            return
        pod = rng.choice(placed)
        self.assumed.pop(pod["metadata"]["name"], None)
        match rng.choice(["delete", "finish", "terminate", "relabel", "resize", "start"]):
            case "delete":
                self.delete(pod)
            case "finish":
                self.put(edited(pod, status={"phase": "Succeeded"}))
                del self.objects[_key(pod)]
            case "terminate":
                self.put(edited(pod, metadata=TERMINATING))
            case "relabel":
                self.put(edited(pod, metadata={"labels": self._labels()}))
            case "resize":
                status = resize_status(rng, pod["spec"])
                marks = [each for each in pod["status"].get("conditions", ()) if each == _PREEMPTED]
                self.put(edited(pod, status=status | {"conditions": status.get("conditions", []) + marks}))
            case "start":
                self.put(edited(pod, status={"phase": "Running"}))

    def _change_other(self):
        rng = self.rng
        number, labels = rng.randrange(3), rng.labels(POD_LABELS, 0.55)
        obj = rng.choice(
            [
                namespace(NAMESPACES[number], **rng.labels(NAMESPACE_LABELS, 0.8)),
                service(f"service-{number}", labels),
                budget(f"budget-{number}", labels, rng.randrange(2)),
                manifest("apps/v1", "ReplicaSet", "owner", spec={"selector": {"matchLabels": labels}}),
            ]
        )
        if _key(obj) in self.objects and rng.chance(0.3):
            self.delete(obj)
        else:
            self.put(obj)
