"""The cluster as the scheduler believes it to be: what the API server said, plus what was assumed since."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from msgspec.structs import replace

from scheduler.cache.cluster_index import ClusterIndex
from scheduler.cache.countable import Sum
from scheduler.cache.counts import PodCounts
from scheduler.cache.lru import Lru
from scheduler.cache.nodes import NodeState, NodeTable
from scheduler.cache.objects import Objects
from scheduler.cache.pod_table import PlacedPods, PodTable
from scheduler.cache.terms import HeldTerms, Pull
from scheduler.cache.usage import usage
from scheduler.model.changes import Change, Changes
from scheduler.model.gangs import Members
from scheduler.model.kind import Object, Stored
from scheduler.model.node import NodeInfo
from scheduler.model.pod import PodInfo

_MAX_DERIVED = 256
_NODE_FIELDS = {
    "labels": Change.NODE_LABELS,
    "annotations": Change.NODE_ANNOTATIONS,
    "taints": Change.NODE_TAINTS,
    "unschedulable": Change.NODE_TAINTS,
    "allocatable": Change.NODE_ALLOCATABLE,
    "conditions": Change.NODE_CONDITIONS,
    "features": Change.NODE_FEATURES,
}


@dataclass(slots=True)
class PreemptionDryRunState:
    """While a gang tries preempting, what a controller frees once its pods have gone counts as free."""

    # Those of the member that is being placed. They are still in the cache.
    victims: set[str] = field(default_factory=set)
    # Some member's place depends on it, so the gang must wait.
    was_needed: bool = False


class Cluster:
    """Only the engine changes it. Each changing method returns the kinds of change that it made."""

    def __init__(self, kinds: Iterable[Stored]) -> None:
        self.nodes = NodeTable()
        self.counts = PodCounts()
        self.objects = Objects(kinds)
        # Every scheduler's pods that have a node, by UID, the assumed ones included.
        self.pods: dict[str, PodInfo] = {}
        self.assumed: set[str] = set()
        # Preemption's victims, from the decision until they are gone.
        self.evicting: set[str] = set()
        # Victims that the API server has lately refused to let go.
        self.unevictable: set[str] = set()
        # Terminating pods that are not worth waiting for: those long past their grace period, and those
        # that are nobody's victims and have a long one ahead.
        self.overdue: set[str] = set()
        self.slow_to_terminate: set[str] = set()
        self.nominees = PodTable()
        self.dry_run: PreemptionDryRunState | None = None
        # The index that says how teams share the cluster, while any profile asks for that.
        self.teams: ClusterIndex | None = None
        self.indexes_with_writes: dict[ClusterIndex, None] = {}
        self._nominations: dict[str, str] = {}
        self._states: dict[str, NodeState] = {}
        self._priorities: Counter[int] = Counter()
        self._cluster_indexes: dict[Hashable, Any] = {}
        self._terms = HeldTerms()
        self._derived: Lru[Hashable, Any] = Lru(_MAX_DERIVED)

    def __len__(self) -> int:
        """The number of nodes."""
        return len(self.nodes.infos)

    def node(self, name: str) -> NodeInfo | None:
        state = self._states.get(name)
        return state.info if state else None

    def row_of(self, name: str) -> int:
        """-1 if there is no such node."""
        state = self._states.get(name)
        return state.row if state else -1

    def pods_on(self, name: str) -> Iterable[PodInfo]:
        state = self._states.get(name)
        return state.pods.values() if state else ()

    def nominees_on(self, name: str) -> Iterable[PodInfo]:
        state = self._states.get(name)
        return state.nominees.values() if state else ()

    def nominated_node(self, uid: str) -> str:
        return self._nominations.get(uid, "")

    def nominee(self, uid: str) -> PodInfo | None:
        node = self._nominations.get(uid)
        return self._states[node].nominees[uid] if node else None

    def all_nominees(self) -> list[PodInfo]:
        """Those of nodes that do not exist too."""
        return [self._states[node].nominees[uid] for uid, node in self._nominations.items()]

    def members_of(self, gang: str) -> list[PodInfo]:
        """Those that are on a node and not terminating."""
        on_nodes = (
            pod for row in self.counts.of(Members(gang)) for pod in self.nodes.states[row].pods.values()
        )
        return [pod for pod in on_nodes if pod.gang and pod.gang.key == gang and not pod.terminating]

    def holds_priority_below(self, priority: int) -> bool:
        return min(self._priorities, default=priority) < priority

    def get_index[L: ClusterIndex](self, build: Callable[[Cluster], L]) -> L:
        """The one index that `build` makes. Until it is first asked for, it costs nothing."""
        cluster_index: L | None = self._cluster_indexes.get(build)
        if cluster_index is None:
            cluster_index = self._cluster_indexes[build] = build(self)
        return cluster_index

    def placed(self) -> PodTable:
        """The pods on existing nodes. Clusters that never preempt never pay for it."""
        table = self.get_index(_placed_pods)
        table.fill()
        return table

    def fill_placed(self, pods: int) -> bool:
        """Enter some more pods in that table, which is too much for one step. True once it is whole."""
        return self.get_index(_placed_pods).fill(pods)

    def terms_selecting(self, pod: PodInfo) -> Mapping[Pull, Sum]:
        """The affinity terms of placed and nominated pods that select this pod."""
        if not self._terms:
            return {}
        return self._terms.selecting(pod, self.objects.namespace_labels(pod.namespace), self.nodes.labelled)

    def derive[T](self, compute: Callable[..., T], *args: Hashable) -> T:
        """`compute(cluster, *args)`, remembered until a Node changes. It must depend on Nodes alone."""
        key = (compute, args)
        try:
            result: T = self._derived.use(key)
        except KeyError:
            result = self._derived.keep(key, compute(self, *args))
        return result

    def get_object(self, obj: Object) -> Object | None:
        """The present version of anything but a pod."""
        return self.node(obj.key) if isinstance(obj, NodeInfo) else self.objects.all(type(obj)).get(obj.key)

    def set_object(self, obj: Object) -> Changes:
        """Anything but a pod."""
        old = self.get_object(obj)
        if old == obj:
            return Change.NONE
        if isinstance(obj, NodeInfo):
            changes = self._set_node(obj)
        else:
            self.objects.put(obj)
            changes = self.objects.wakes(obj)
        for cluster_index in self._cluster_indexes.values():
            cluster_index.object_changed(old, obj)
        return changes

    def remove_object(self, obj: Object) -> Changes:
        """Anything but a pod."""
        old = self.get_object(obj)
        if old is None:
            return Change.NONE
        if isinstance(old, NodeInfo):
            changes = self._remove_node(old.name)
        else:
            self.objects.remove(old)
            changes = self.objects.wakes(old)
        for cluster_index in self._cluster_indexes.values():
            cluster_index.object_changed(old, None)
        return changes

    def _set_node(self, node: NodeInfo) -> Changes:
        state = self._state(node.name)
        old = state.info
        self._derived.clear()
        if old is None:
            self.nodes.append(state, node)
            self._index_all(state)
            return Change.NODE_ADD
        self.nodes.update(state, node)
        changes = Change.NONE
        for name, change in _NODE_FIELDS.items():
            if getattr(old, name) != getattr(node, name):
                changes |= change
        return changes

    def _remove_node(self, name: str) -> Changes:
        state, moved = self._states[name], self.nodes.states[-1]
        self._derived.clear()
        self._unindex_all(state)
        if moved is not state:
            self._unindex_all(moved)
        self.nodes.remove(state)
        if moved is not state:
            self._index_all(moved)
        self._drop_if_empty(name)
        return Change.NODE_DELETE

    def assume(self, pod: PodInfo, node_name: str) -> None:
        """Count the pod on the node until `set_pod` confirms it or `remove_pod` forgets it."""
        self.assumed.add(pod.uid)
        self._add(replace(pod, node_name=node_name))

    def update_assumed(self, pod: PodInfo) -> Changes:
        """Count an assumed pod as it is now: it can be resized or relabelled before it is bound."""
        changes = self.set_pod(replace(pod, node_name=self.pods[pod.uid].node_name))
        self.assumed.add(pod.uid)
        return changes

    def set_pod(self, pod: PodInfo) -> Changes:
        """Record a pod that the API server shows on a node."""
        self.assumed.discard(pod.uid)
        old = self.pods.get(pod.uid)
        if old is None:
            self._add(pod)
            return Change.POD_ADD
        if _footprint(old) == _footprint(pod):
            self.pods[pod.uid] = self._states[pod.node_name].pods[pod.uid] = pod
            if self._cluster_indexes and (row := self.row_of(pod.node_name)) >= 0:
                for cluster_index in self._cluster_indexes.values():
                    cluster_index.pod_removed(old, row)
                    cluster_index.pod_added(pod, row)
            if old.phase == pod.phase:
                return Change.NONE
            self.nodes.touch(self.row_of(pod.node_name))
            return Change.POD_PHASE
        self._remove(old)
        self._add(pod)
        if old.node_name != pod.node_name:
            return Change.POD_ADD | Change.POD_DELETE
        change = Change.POD_LABELS | Change.POD_PHASE
        return change | Change.POD_DELETE if _shrank(old.requests, pod.requests) else change

    def remove_pod(self, uid: str) -> Changes:
        pod = self.pods.get(uid)
        if pod is None:
            return Change.NONE
        self.assumed.discard(uid)
        self.evicting.discard(uid)
        self._remove(pod)
        return Change.POD_DELETE

    def nominate(self, pod: PodInfo, node_name: str) -> Changes:
        """Hold capacity on the node for a pending pod. An empty name withdraws its nomination."""
        previous = self._nominations.pop(pod.uid, "")
        if previous:
            state = self._states[previous]
            old = state.nominees.pop(pod.uid)
            if state.row >= 0:
                self.nominees.pod_removed(old, state.row)
            self._terms.hold(old, -1)
            for cluster_index in self._cluster_indexes.values():
                cluster_index.nominee_removed(old)
            if previous != node_name:
                # For those who ask which nodes have changed.
                self.nodes.touch(state.row)
            self._drop_if_empty(previous)
        if node_name:
            state = self._state(node_name)
            self._nominations[pod.uid] = node_name
            state.nominees[pod.uid] = pod
            if state.row >= 0:
                self.nominees.pod_added(pod, state.row)
            self._terms.hold(pod, 1)
            for cluster_index in self._cluster_indexes.values():
                cluster_index.nominee_added(pod)
        return Change.POD_DELETE if previous and previous != node_name else Change.NONE

    def _state(self, name: str) -> NodeState:
        state = self._states.get(name)
        if state is None:
            state = self._states[name] = NodeState()
        return state

    def _drop_if_empty(self, name: str) -> None:
        state = self._states[name]
        if state.info is None and not state.pods and not state.nominees:
            del self._states[name]

    def _add(self, pod: PodInfo) -> None:
        state = self._state(pod.node_name)
        self.pods[pod.uid] = state.pods[pod.uid] = pod
        self.nodes.use(state, usage(pod), 1)
        if state.row >= 0:
            self._index(pod, state.row)

    def _remove(self, pod: PodInfo) -> None:
        state = self._states[pod.node_name]
        del self.pods[pod.uid], state.pods[pod.uid]
        self.nodes.use(state, usage(pod), -1)
        if state.row >= 0:
            self._unindex(pod, state.row)
        else:
            self._drop_if_empty(pod.node_name)

    def _index(self, pod: PodInfo, row: int) -> None:
        self.counts.add(pod, row)
        self._priorities[pod.priority] += 1
        self._terms.hold(pod, 1)
        for cluster_index in self._cluster_indexes.values():
            cluster_index.pod_added(pod, row)

    def _unindex(self, pod: PodInfo, row: int) -> None:
        self.counts.remove(pod, row)
        self._priorities[pod.priority] -= 1
        if not self._priorities[pod.priority]:
            del self._priorities[pod.priority]
        self._terms.hold(pod, -1)
        for cluster_index in self._cluster_indexes.values():
            cluster_index.pod_removed(pod, row)

    def _index_all(self, state: NodeState) -> None:
        for pod in state.pods.values():
            self._index(pod, state.row)
        for pod in state.nominees.values():
            self.nominees.pod_added(pod, state.row)

    def _unindex_all(self, state: NodeState) -> None:
        for pod in state.pods.values():
            self._unindex(pod, state.row)
        for pod in state.nominees.values():
            self.nominees.pod_removed(pod, state.row)


def _placed_pods(cluster: Cluster) -> PlacedPods:
    return PlacedPods(cluster.nodes.states, cluster.row_of)


def _footprint(pod: PodInfo) -> tuple[object, ...]:
    """Everything about a placed pod that some index depends on."""
    marks = pod.terms, pod.coarse_terms, pod.ports, pod.volumes, pod.gang
    return pod.node_name, pod.labels, pod.resources, pod.terminating, pod.priority, marks


def _shrank(old: Mapping[str, int], new: Mapping[str, int]) -> bool:
    return any(new.get(name, 0) < amount for name, amount in old.items())
