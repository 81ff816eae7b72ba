"""Judges a run from the API server's history. It imports nothing of Berth's, so they can share no mistake.

It knows the rules that the workloads use: requests, cordons, taints, node selectors and affinity, host ports,
required pod affinity and anti-affinity, priorities, gangs, devices and quotas.
"""

import bisect
import math
from collections import Counter, defaultdict
from datetime import datetime
from functools import cache

from kubernetes.utils import parse_quantity

from tests.chaos import device_checker, quota_checker
from tests.chaos.violation import Violation

GROUP_LABEL = "scheduling.x-k8s.io/pod-group"
# Berth's own pods ignore it, and another scheduler may bind a pod that it assumed before the taint came.
FENCE_KEY = "status-taint.cluster-autoscaler.kubernetes.io/berth-fence"


@cache
def _amount(resource, quantity):
    return math.ceil(parse_quantity(quantity) * (1000 if resource == "cpu" else 1))


def _amounts(quantities):
    return Counter({resource: _amount(resource, quantity) for resource, quantity in quantities.items()})


def _requests(pod):
    each = (_amounts(c.get("resources", {}).get("requests", {})) for c in pod["spec"]["containers"])
    return sum(each, Counter(pods=1))


def _allocatable(node):
    return _amounts(node["status"].get("allocatable", {}))


def _name(obj):
    return obj["metadata"]["name"]


def _labels(obj):
    return obj["metadata"].get("labels", {})


def _gang(pod):
    group = _labels(pod).get(GROUP_LABEL)
    return group and f"{pod['metadata']['namespace']}/{group}"


def _priority(pod):
    return pod["spec"].get("priority", 0)


def _finished(pod):
    return pod["status"].get("phase") in ("Succeeded", "Failed")


def _ports(pod):
    return {p["hostPort"] for c in pod["spec"]["containers"] for p in c.get("ports", ()) if "hostPort" in p}


def _required(pod, kind):
    return pod["spec"].get("affinity", {}).get(kind, {}).get("requiredDuringSchedulingIgnoredDuringExecution")


def _node_objection(pod, node):
    spec, labels = pod["spec"], _labels(node)
    tolerated = {FENCE_KEY, *(toleration.get("key") for toleration in spec.get("tolerations", ()))}
    if node["spec"].get("unschedulable"):
        return "the node is cordoned"
    for taint in node["spec"].get("taints", ()):
        if taint["effect"] != "PreferNoSchedule" and taint["key"] not in tolerated:
            return f"taint {taint['key']}"
    if not spec.get("nodeSelector", {}).items() <= labels.items():
        return "nodeSelector"
    if (affinity := _required(pod, "nodeAffinity")) and not any(
        all(
            (labels.get(e["key"]) in e["values"]) == (e["operator"] == "In") for e in term["matchExpressions"]
        )
        for term in affinity["nodeSelectorTerms"]
    ):
        return "node affinity"
    return None


def _selects(pod, term, other):
    if "labelSelector" not in term:
        return False
    same_namespace = pod["metadata"]["namespace"] == other["metadata"]["namespace"]
    return same_namespace and term["labelSelector"]["matchLabels"].items() <= _labels(other).items()


def _repelling_keys(pod, other):
    """The topology keys over which the pod keeps away from the other."""
    return [t["topologyKey"] for t in _required(pod, "podAntiAffinity") or () if _selects(pod, t, other)]


def _is_preempted(pod):
    return any(c.get("reason") == "PreemptionByScheduler" for c in pod["status"].get("conditions", ()))


def _seconds(timestamp):
    return datetime.fromisoformat(timestamp).timestamp()


def _waited(pod, now):
    """From its creation to its bind, or until now. The API server stamps both, in whole seconds."""
    for condition in pod["status"].get("conditions", ()):
        if (condition["type"], condition["status"]) == ("PodScheduled", "True"):
            now = _seconds(condition["lastTransitionTime"])
    return now - _seconds(pod["metadata"]["creationTimestamp"])


class Checker:
    """Give it every change from an empty cluster on. `violations` holds what was wrong along the way.

    `served` is a namespace that no fault touches, for `unserved` to judge.
    """

    def __init__(self, served=None):
        self.violations = []
        self._served = served
        # By UID, that namespace's pods that had room when they came, as last seen.
        self._owed = {}
        self.binds = self.evictions = 0
        self.devices = device_checker.DeviceChecker()
        self._quotas = quota_checker.QuotaChecker(_amounts, _requests)
        self._pods, self._nodes, self._groups = {}, {}, {}
        # By node name, then key. `_repelling` is the placed pods that have anti-affinity.
        self._placed, self._repelling = defaultdict(dict), {}
        self._used = defaultdict(Counter)
        # The gangs that an eviction has taken below their minimum.
        self._broken = set()

    def read(self, changes):
        for change in changes:
            if change.kind == "Pod":
                self._pod_changed(change)
                continue
            if change.kind in device_checker.KINDS:
                self.violations += self.devices.read(change)
                continue
            if change.kind == quota_checker.KIND:
                self._quotas.read(change)
                continue
            store = self._nodes if change.kind == "Node" else self._groups
            key = "/".join(change.key.split("/")[-1 if change.kind == "Node" else -2 :])
            store.pop(key, None)
            if change.obj:
                store[key] = change.obj
        return self

    def _pod_changed(self, change):
        old, new = self._pods.get(change.key), change.obj
        if old:
            leaves = "deletionTimestamp" not in old["metadata"] and (
                not new or "deletionTimestamp" in new["metadata"]
            )
            if leaves and _is_preempted(old):
                self._judge_eviction(old, change.revision)
            self._remove(change.key)
        if new and not _finished(new):
            if old and "nodeName" not in old["spec"] and "nodeName" in new["spec"]:
                self._judge_bind(new, change.revision)
            if new["metadata"]["namespace"] == self._served:
                self._note_owed(new, arrives=not old)
            self._add(change.key, new)
        elif old and "nodeName" not in old["spec"]:
            self._owed.pop(old["metadata"]["uid"], None)

    def _note_owed(self, pod, *, arrives):
        uid = pod["metadata"]["uid"]
        if uid in self._owed or (arrives and "nodeName" not in pod["spec"] and self._fits(pod)):
            self._owed[uid] = pod

    def _add(self, key, pod):
        self._pods[key] = pod
        if node := pod["spec"].get("nodeName"):
            self._placed[node][key] = pod
            self._used[node].update(_requests(pod))
            self._quotas.count(pod, 1)
            if _required(pod, "podAntiAffinity"):
                self._repelling[key] = pod

    def _remove(self, key):
        pod = self._pods.pop(key)
        if node := pod["spec"].get("nodeName"):
            del self._placed[node][key]
            self._used[node].subtract(_requests(pod))
            self._quotas.count(pod, -1)
            self._repelling.pop(key, None)

    def _judge_bind(self, pod, revision):
        self.binds += 1
        self._broken.discard(_gang(pod))
        name = pod["spec"]["nodeName"]
        node, what = self._nodes.get(name), f"{_name(pod)} bound at revision {revision}"
        if objection := self._objection(pod, node) if node else "there is no such node":
            self.violations.append(Violation("constraint", name, f"{what}: {objection}"))
        if lack := self.devices.lack(pod):
            self.violations.append(Violation("device missing", _name(pod), f"{what}: {lack}"))
        if excess := self._quotas.excess(pod):
            self.violations.append(Violation("over max", pod["metadata"]["namespace"], f"{what}: {excess}"))
        if node and not self._copies(pod, name):
            self.violations.append(Violation("overfilled", name, f"{what} on top of {+self._used[name]}"))

    def _judge_eviction(self, victim, revision):
        """It is needed only if the pods that may evict it and could use its node cannot all fit as it is."""
        self.evictions += 1
        if (gang := _gang(victim)) in self._groups:
            if gang in self._broken:
                # The rest must go too.
                return
            running = sum(_gang(pod) == gang for pods in self._placed.values() for pod in pods.values())
            if running <= self._groups[gang]["spec"]["minMember"]:
                self._broken.add(gang)
        node = self._nodes.get(victim["spec"]["nodeName"])
        waiting = [pod for pod in self._pending() if node and not _node_objection(pod, node)]
        claimants = [pod for pod in waiting if self._outranks(pod, victim) or self._reclaims(pod, victim)]
        if not claimants and self._quotas.team(victim) and not self._quotas.borrows(victim):
            self.violations.append(Violation("below min", _name(victim), f"evicted at revision {revision}"))
        elif all(self._room_for(pod) >= len(claimants) and not self._quotas.excess(pod) for pod in claimants):
            detail = (
                f"evicted at revision {revision}, with {len(claimants)} pods waiting that fit without that"
            )
            self.violations.append(Violation("needless eviction", _name(victim), detail))

    def _outranks(self, pod, other):
        """Priority counts only within a team, or among the namespaces that have no quota."""
        return _priority(pod) > _priority(other) and self._quotas.team(pod) == self._quotas.team(other)

    def _reclaims(self, pod, victim):
        quotas = self._quotas
        is_anothers = quotas.team(victim) not in (None, quotas.team(pod))
        return is_anothers and quotas.is_entitled(pod) and quotas.borrows(victim)

    def _objection(self, pod, node):
        if objection := _node_objection(pod, node):
            return objection
        if (ports := _ports(pod)) and any(ports & _ports(p) for p in self._placed[_name(node)].values()):
            return "host port"
        for term in _required(pod, "podAffinity") or ():
            wanted = (other for other in self._pods.values() if _selects(pod, term, other))
            if not any(self._in_domain(other, node, term["topologyKey"]) for other in wanted):
                return "pod affinity"
        others = self._pods if _required(pod, "podAntiAffinity") else self._repelling
        for other in others.values():
            for key in _repelling_keys(pod, other) + _repelling_keys(other, pod):
                if self._in_domain(other, node, key):
                    return f"anti-affinity with {_name(other)}"
        return None

    def _in_domain(self, pod, node, key):
        """Whether the pod runs on a node that has this node's value for the key."""
        there = self._nodes.get(pod["spec"].get("nodeName"))
        return there and key in _labels(node) and _labels(node)[key] == _labels(there).get(key)

    def _copies(self, pod, name, *, preempting=False):
        """How many such pods the node has resources for."""
        free = _allocatable(self._nodes[name])
        free.subtract(self._used[name])
        for other in self._placed[name].values() if preempting else ():
            if self._outranks(pod, other):
                free.update(_requests(other))
        return max(0, min(free[resource] // amount for resource, amount in _requests(pod).items()))

    def _room_for(self, pod, *, preempting=False):
        room = 0
        for name, node in self._nodes.items():
            if not _node_objection(pod, node) and (copies := self._copies(pod, name, preempting=preempting)):
                room += 0 if self._objection(pod, node) else min(copies, self.devices.copies(pod, name))
        return room

    def _fits(self, pod):
        nodes = self._nodes.items()
        return any(self._copies(pod, name) and not self._objection(pod, node) for name, node in nodes)

    def _pending(self):
        return [
            pod
            for pod in self._pods.values()
            if "nodeName" not in pod["spec"] and "deletionTimestamp" not in pod["metadata"]
        ]

    def unserved(self, seconds, now):
        """The served namespace's pods that had room, and waited longer than this. `now` is a Unix time."""
        for pod in self._owed.values():
            waited, bound = _waited(pod, now), "nodeName" in pod["spec"]
            if waited > seconds and (bound or self._fits(pod)):
                detail = f"{'bound' if bound else 'still pending'} after {waited:.0f} s"
                yield Violation("not served", _name(pod), detail)

    def get_fenced_nodes(self):
        taints = ((name, node["spec"].get("taints", ())) for name, node in self._nodes.items())
        return [name for name, each in taints if any(taint["key"] == FENCE_KEY for taint in each)]

    def get_unsettled_pods(self):
        """By name: the conditions of each Pending pod that no scheduler has found unschedulable."""
        conditions = ((_name(pod), pod["status"].get("conditions", ())) for pod in self._pending())
        return {
            name: each for name, each in conditions if [c.get("reason") for c in each] != ["Unschedulable"]
        }

    def count_bound_pods(self):
        """By schedulerName."""
        return Counter(
            pod["spec"]["schedulerName"] for pods in self._placed.values() for pod in pods.values()
        )

    def unfinished(self):
        """What must not be so at rest. A gang's members are taken to be alike."""
        gangs, rooms = defaultdict(list), {}

        def room_for(pod):
            if self._quotas.excess(pod):
                return 0
            shape = repr(
                (pod["spec"], _labels(pod), pod["metadata"]["namespace"], device_checker.claims_of(pod))
            )
            if shape not in rooms:
                rooms[shape] = self._room_for(pod, preempting=_priority(pod) > 0)
            return rooms[shape]

        yield from self.devices.unfinished(self._pods.values())
        for pod in self._pods.values():
            if key := _gang(pod):
                gangs[key].append(pod)
        for pod in self._pending():
            if GROUP_LABEL not in _labels(pod) and room_for(pod):
                yield Violation("left pending", _name(pod), str(pod["status"].get("conditions")))
        for key in gangs.keys() & self._groups.keys():
            members, size = gangs[key], self._groups[key]["spec"]["minMember"]
            bound = sum("nodeName" in pod["spec"] for pod in members)
            nominated = sum(bool(pod["status"].get("nominatedNodeName")) for pod in members)
            if 0 < bound < size and key in self._broken:
                yield Violation("broken gang", key, f"an eviction left {bound} of {size} running")
            elif bound < size and (bound or nominated):
                yield Violation("partial gang", key, f"{bound} of {size} bound, {nominated} nominated")
            elif not bound and min(len(members), room_for(members[0])) >= size:
                yield Violation("left pending", key, str(members[0]["status"].get("conditions")))


def writes_without_the_lease(writes):
    """Each replica signs in as a user of its own, and holds the Lease until another writes to it."""
    leases = sorted(write for write in writes if write.resource == "leases")
    for write in writes:
        if write.resource != "leases":
            before = bisect.bisect(leases, write)
            if not before or leases[before - 1].user != write.user:
                yield Violation("no lease", write.user, f"{write.uri} at {write.received}")


def cache_differences(dump, nodes, pods):
    """`dump` is the records that a replica logs on SIGUSR2, and the rest are fresh lists."""
    *cached, summary = dump
    placed = defaultdict(list)
    for pod in pods:
        if not _finished(pod):
            placed[pod["spec"].get("nodeName")].append(pod)
    pending, by_name = placed.pop(None, []), {_name(node): node for node in nodes}
    listed = {"pending": {pod["metadata"]["uid"] for pod in pending}, "assumed": set(), "evicting": set()}
    listed["nominated"] = {p["metadata"]["uid"] for p in pending if p["status"].get("nominatedNodeName")}
    believed = {field: set(summary[field]) for field in listed}
    for name in by_name.keys() | placed.keys():
        node, used = by_name.get(name), sum(map(_requests, placed[name]), Counter())
        allocatable = dict(+_allocatable(node)) if node else {}
        listed[f"node {name}"] = (
            node and node["metadata"]["uid"],
            allocatable,
            {resource: used[resource] for resource in allocatable},
            {pod["metadata"]["uid"] for pod in placed[name]},
        )
    for node in cached:
        believed[f"node {node['node']}"] = (
            node["uid"],
            node["allocatable"],
            node["requested"],
            {*node["pods"]},
        )
    for subject in sorted(listed.keys() | believed.keys()):
        if believed.get(subject) != listed.get(subject):
            yield Violation("cache", subject, f"cached {believed.get(subject)}, listed {listed.get(subject)}")
