"""A seeded random cluster, and the probes and changes that then come to it.

A scenario depends on its seed alone, never on what a scheduler answered, so a seed always reproduces it.
"""

import copy
import itertools
from dataclasses import dataclass

from tests.differential import random_storage
from tests.differential.later_fixes import with_selectors_spelt_out, without_resized_init_containers
from tests.differential.profiles import DEFAULT, FOREIGN, PROFILES
from tests.differential.random_resources import RUNTIME_CLASS, resize_status, resources
from tests.differential.random_rules import pod_affinities, rules
from tests.differential.vocabulary import (
    EFFECTS,
    FPGA,
    GPU,
    HOSTNAME,
    IMAGES,
    NAMESPACE_LABELS,
    NAMESPACES,
    NODE_LABELS,
    POD_LABELS,
    REVISION,
    TAINTS,
    ZONE,
    Dice,
)
from tests.support import make_container, make_node, make_pod
from tests.support.builders import make_priority_class

GATES = [{"name": "example.com/held"}]
_PRIORITIES = {"minus": -7, "zero": 0, "low": 10, "middle": 100, "high": 1000, "top": 10**9}
_CLASSES = [
    make_priority_class("never-preempts", 0, preemptionPolicy="Never"),
    make_priority_class("polite", 500, preemptionPolicy="Never"),
    *(make_priority_class(name, value) for name, value in _PRIORITIES.items()),
]


@dataclass(frozen=True)
class Probe:
    """Ask where this pod would go. The cluster stays as it was."""

    pod: dict
    # ResourceClaims that come and go with it. None for a pod that needs no device.
    claims: list | None = None


@dataclass(frozen=True)
class Add:
    """A running pod, or an allocated claim."""

    obj: dict


@dataclass(frozen=True)
class Remove:
    obj: dict


@dataclass(frozen=True)
class Patch:
    """A merge patch to a node or a running pod."""

    target: dict
    body: dict
    subresource: str = ""


@dataclass(frozen=True)
class Scenario:
    objects: list
    steps: list


def generate(seed, decisions, *, volumes=False, preemption=False):
    """Without `preemption` every pod has priority 0, so none is ever a victim."""
    maker = _Maker(Dice(seed), volumes, preemption)
    objects = [RUNTIME_CLASS, *_CLASSES, *maker.namespaces, *maker.services, *maker.controllers]
    objects += [*maker.nodes, *maker.running]
    steps = [step for _ in range(decisions) for step in maker.next_steps()]
    return Scenario(objects + maker.others, steps)


class _Maker:
    def __init__(self, rng, volumes, preemption):
        self._dice, self._volumes, self._preemption = rng, volumes, preemption
        self._serial = itertools.count()
        self._hints = []
        self.namespaces = [
            _object("v1", "Namespace", name=name, labels=rng.labels(NAMESPACE_LABELS, 0.8))
            for name in NAMESPACES
            if name != "default"
        ]
        self.services = [self._service() for _ in range(rng.randint(1, 5))]
        self.controllers = [self._controller() for _ in range(rng.randint(2, 5))]
        self._node_names = [f"node-{i}" for i in range(rng.randint(*((3, 8) if preemption else (5, 25))))]
        self._storage = random_storage.RandomStorage(rng, self._node_names) if volumes else None
        self._ports = set()
        # All different. Start time is the last tie-break, so preemption has one right answer.
        self._start_times = iter(rng.sample(range(3600), 3600))
        self.others = list(self._storage.objects) if volumes else []
        self.nodes = [self._node(name) for name in self._node_names]
        density = rng.uniform(3, 6) if preemption else rng.uniform(1, 3.5)
        self.running = [self._running_pod() for _ in range(int(len(self.nodes) * density))]
        if preemption:
            self.others += [self._budget() for _ in range(rng.randint(1, 5))]
            self.others += [self._nominee() for _ in range(rng.randint(0, 3))]
        elif volumes:
            for pod in self.running[::5]:
                self.others += self._storage.add_ephemeral(pod)

    def next_steps(self):
        if self._dice.chance(0.3):
            yield self._change()
        yield Probe(self._probe())

    def _name(self, prefix):
        return f"{prefix}-{next(self._serial)}"

    def _namespace(self):
        if self._volumes:
            return "default"
        return self._dice.choices(NAMESPACES, [5, 2, 1])[0]

    def _pod_labels(self):
        return self._dice.labels({**POD_LABELS, REVISION: ["1", "2"]}, 0.85)

    def _service(self):
        spec = {"clusterIP": "None", "selector": self._dice.labels(POD_LABELS, 0.55)}
        return _object("v1", "Service", name=self._name("service"), namespace=self._namespace()) | {
            "spec": spec
        }

    def _budget(self):
        rng = self._dice
        selector = {"matchLabels": rng.labels(POD_LABELS, 0.6)}
        disrupted = {pod["metadata"]["name"]: "2025-01-01T00:00:00Z" for pod in rng.some(self.running, 0, 2)}
        budget = _object(
            "policy/v1", "PodDisruptionBudget", name=self._name("pdb"), namespace=self._namespace()
        )
        status = {"disruptionsAllowed": rng.choice([0, 0, 1, 2]), "disruptedPods": disrupted}
        return budget | {"spec": {"selector": selector}, "status": status}

    def _nominee(self):
        """Another scheduler's pod, which its gate keeps pending."""
        rng = self._dice
        return make_pod(
            self._name("nominee"),
            cpu=rng.choice(["500m", "1", "2"]),
            labels=self._pod_labels(),
            schedulerName=FOREIGN["schedulerName"],
            schedulingGates=GATES,
            priorityClassName=rng.choice(list(_PRIORITIES)),
            affinity=pod_affinities(rng, required=0.1, preferred=0),
            volumes=self._storage.of_running_pod() if self._volumes else [],
            status={"nominatedNodeName": rng.choice(self._node_names)},
        )

    def _controller(self):
        rng = self._dice
        kind = rng.choice(["ReplicaSet", "StatefulSet", "ReplicationController"])
        labels = {"app": rng.choice(POD_LABELS["app"])} | rng.labels(POD_LABELS, 0.3)
        if kind == "ReplicationController":
            version, selector = "v1", labels
        elif rng.chance(0.7):
            version, selector = "apps/v1", {"matchLabels": labels}
        else:
            values = sorted({labels["app"], rng.choice(POD_LABELS["app"])})
            expression = {"key": "app", "operator": "In", "values": values}
            version, selector = "apps/v1", {"matchExpressions": [expression]}
        template = {"metadata": {"labels": labels}, "spec": {"containers": [make_container()]}}
        controller = _object(version, kind, name=self._name("owner"), namespace=self._namespace())
        return controller | {"spec": {"selector": selector, "template": template}}

    def _node(self, name):
        rng = self._dice
        node = make_node(name, labels=self._node_labels(), **self._amounts())
        node["spec"] = self._node_spec()
        if rng.chance(0.04):
            del node["metadata"]["labels"][HOSTNAME]
        elif rng.chance(0.04):
            node["metadata"]["labels"][HOSTNAME] = self._node_names[0]
        node["status"]["images"] = [
            {"names": names, "sizeBytes": size} for names, size in rng.some(IMAGES, 0, 3)
        ]
        return node

    def _node_labels(self):
        labels = self._dice.labels(NODE_LABELS, 0.88)
        if self._volumes:
            labels |= random_storage.node_labels(self._dice)
        return labels | ({ZONE: ""} if self._dice.chance(0.02) else {})

    def _node_spec(self):
        rng = self._dice
        taints = [
            {"key": key, "value": rng.choice(values), "effect": effect}
            for key, values in TAINTS.items()
            for effect in EFFECTS
            if rng.chance(0.15 if effect == "PreferNoSchedule" else 0.03)
        ]
        return {"taints": taints, "unschedulable": rng.chance(0.06)}

    def _amounts(self):
        rng, cpus = self._dice, ["2", "3900m", "4", "8", "15890m", "32"]
        return {
            "cpu": "0" if rng.chance(0.04) else rng.choice(cpus[:3] if self._preemption else cpus),
            "memory": "0" if rng.chance(0.04) else rng.choice(["4Gi", "7901234Ki", "16G", "32Gi", "1Ti"]),
            "pods": rng.choice([110] * 8 + [2, 4]),
            "resources": rng.labels({"ephemeral-storage": ["20Gi", "100G", "500Gi"]}, 0.85)
            | rng.labels({GPU: [0, 2, 4, 8], FPGA: [1, 2], "hugepages-2Mi": ["0", "256Mi", "2Gi"]}, 0.5),
        }

    def _running_pod(self):
        rng = self._dice
        spec = resources(rng, greed=0.04)
        pod = make_pod(
            self._name("running"),
            namespace=self._namespace(),
            labels=self._pod_labels(),
            node="gone" if rng.chance(0.02) else rng.choice(self._node_names),
            metadata=rng.fields(deletionTimestamp=(0.1, "2100-01-01T00:00:00Z")),
            status=without_resized_init_containers(resize_status(rng, spec), spec)
            if rng.chance(0.2)
            else None,
            schedulerName=rng.choice(["berth", "another"]),
            affinity=pod_affinities(rng, required=0.03, preferred=0.1),
            **spec,
        )
        return self._settle(pod)

    def _settle(self, pod):
        """Make a pod with a node into one that could be running there."""
        pod = copy.deepcopy(pod)
        spec = pod["spec"]
        # No kubelet lets two pods hold one port, and kube-scheduler miscounts when one of them leaves.
        for container in spec["containers"] + spec["initContainers"]:
            for port in container.get("ports", ()):
                address = port.get("hostIP", "0.0.0.0"), port.get("protocol", "TCP"), port.get("hostPort")
                if (spec["nodeName"], address) in self._ports:
                    port.pop("hostPort", None)
                self._ports.add((spec["nodeName"], address))
        if self._volumes:
            spec["volumes"] = self._storage.of_running_pod()
        if self._preemption:
            spec["priorityClassName"] = self._dice.choices(list(_PRIORITIES), [2, 4, 4, 2, 1, 1])[0]
            minute, second = divmod(next(self._start_times), 60)
            pod.setdefault("status", {})["startTime"] = f"2025-01-01T00:{minute:02}:{second:02}Z"
        return pod

    def _probe(self):
        rng = self._dice
        if self._hints and rng.chance(0.2):  # a replica, for which remembered results must still hold
            return _renamed(rng.choice(self._hints[-8:]), self._name("probe"))
        # With fewer rules in the way, more is decided by the volumes or the victims.
        plain = (self._volumes or self._preemption) and rng.chance(0.6)
        profile = DEFAULT if rng.chance(0.3) else rng.choice(PROFILES)
        pod = make_pod(
            self._name("probe"),
            namespace=self._namespace(),
            labels=self._pod_labels(),
            schedulerName=profile["schedulerName"],
            **resources(rng, greed=0.02 if plain else 0.08),
            **({} if plain else with_selectors_spelt_out(rules(rng, self._node_names))),
            **rng.fields(priorityClassName=(0.05, "never-preempts")),
        )
        spec = pod["spec"]
        if self._preemption:
            spec["priorityClassName"] = rng.choices(["polite", *_PRIORITIES], [1, 0, 1, 2, 4, 4, 4])[0]
            if "resources" not in spec:
                spec["containers"][0]["resources"]["requests"]["cpu"] = rng.choice(["1", "1500m", "2", "3"])
        if self._volumes:
            spec["volumes"] = self._storage.of_probe()
            if rng.chance(0.12):  # its claim needs its UID, so it is there from the start, behind a gate
                spec["schedulingGates"] = GATES
                self.others += [pod, *self._storage.add_ephemeral(pod)]
                return pod
        if rng.chance(0.35):
            self._adopt(pod["metadata"], rng.choice(self.controllers))
        self._hints.append(pod)
        return pod

    def _adopt(self, metadata, owner):
        reference = {
            "apiVersion": owner["apiVersion"],
            "kind": owner["kind"],
            "name": "gone" if self._dice.chance(0.05) else owner["metadata"]["name"],
            "uid": "unchecked",
            "controller": self._dice.chance(0.9),
        }
        metadata.update(namespace=owner["metadata"]["namespace"], ownerReferences=[reference])
        metadata["labels"] |= owner["spec"]["template"]["metadata"]["labels"]

    def _change(self):
        rng = self._dice
        node = rng.choice(self.nodes)
        match rng.choice(["add", "add", "replica", "remove", "relabel", "labels", "spec", "allocatable"]):
            case "replica" if self._hints:
                pod = _renamed(self._hints[-1], self._name("running"))
                pod["spec"] = pod["spec"] | {"nodeName": node["metadata"]["name"]}
                self.running.append(self._settle(pod))
            case "remove" if self.running:
                return Remove(self.running.pop(rng.randrange(len(self.running))))
            case "relabel" if self.running:
                labels = dict.fromkeys(POD_LABELS) | self._pod_labels()
                return Patch(rng.choice(self.running), {"metadata": {"labels": labels}})
            case "labels":
                return Patch(node, {"metadata": {"labels": dict.fromkeys(NODE_LABELS) | self._node_labels()}})
            case "spec":
                return Patch(node, {"spec": self._node_spec()})
            case "allocatable":
                return Patch(node, {"status": make_node("any", **self._amounts())["status"]}, "status")
            case _:
                self.running.append(self._running_pod())
        return Add(self.running[-1])


def _object(version, kind, **metadata):
    return {"apiVersion": version, "kind": kind, "metadata": metadata}


def _renamed(pod, name):
    return pod | {"metadata": pod["metadata"] | {"name": name}}
