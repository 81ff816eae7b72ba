"""What users' plugins see of the cache: read-only, and narrow enough that the cache is free to change.

Amounts are millicores for cpu and whole units for the rest. Mappings refuse changes, and can be hashed.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import override

import numpy as np

from scheduler.cache import cluster as cache
from scheduler.cache.arrays import Floats, Ints
from scheduler.cache.countable import PodSelector
from scheduler.cache.rows import Rows
from scheduler.model.node import NodeInfo
from scheduler.model.pod import PodInfo
from scheduler.model.selectors import equal_to
from scheduler.model.values import EMPTY


class Pod:
    """Each field of a placed pod is one whose change marks its node as changed, which the memo relies on."""

    __slots__ = ("_info",)

    def __init__(self, info: PodInfo) -> None:
        self._info = info

    @override
    def __repr__(self) -> str:
        return f"<Pod {self._info.key}>"

    @property
    def name(self) -> str:
        return self._info.name

    @property
    def namespace(self) -> str:
        return self._info.namespace

    @property
    def uid(self) -> str:
        return self._info.uid

    @property
    def labels(self) -> Mapping[str, str]:
        return self._info.labels

    @property
    def annotations(self) -> Mapping[str, str]:
        """Empty for a pod that is already on a node."""
        return EMPTY if self._info.node_name else self._info.annotations

    @property
    def requests(self) -> Mapping[str, int]:
        """Of the whole pod, with init containers, sidecars and overhead."""
        return self._info.requests

    @property
    def priority(self) -> int:
        return self._info.priority

    @property
    def phase(self) -> str:
        return self._info.phase

    @property
    def terminating(self) -> bool:
        return self._info.terminating


class Node:
    """Valid during the call that it was given to."""

    __slots__ = ("_info", "_nodes", "_row")

    def __init__(self, info: NodeInfo, row: int, nodes: Nodes) -> None:
        self._info = info
        self._row = row
        self._nodes = nodes

    @override
    def __repr__(self) -> str:
        return f"<Node {self._info.name}>"

    @property
    def name(self) -> str:
        return self._info.name

    @property
    def labels(self) -> Mapping[str, str]:
        return self._info.labels

    @property
    def annotations(self) -> Mapping[str, str]:
        return self._info.annotations

    @property
    def conditions(self) -> Mapping[str, str]:
        """The status by type, such as {"Ready": "True"}."""
        return self._info.conditions

    @property
    def allocatable(self) -> Mapping[str, int]:
        return self._info.allocatable

    @property
    def pods(self) -> Sequence[Pod]:
        """Every scheduler's, and those about to be bound. Preemption asks with its victims left out."""
        return [Pod(pod) for pod in self._nodes._with_pods().pods_on(self._row)]

    def requested(self, resource: str) -> int:
        """The sum over `pods`."""
        pods = self._nodes._with_pods().pods_on(self._row)
        return len(pods) if resource == "pods" else sum(pod.requests.get(resource, 0) for pod in pods)


class Nodes:
    """Some nodes, as arrays with one item for each. Valid during the call that it was given to."""

    __slots__ = ("_pod_reads", "_rows")

    def __init__(self, rows: Rows) -> None:
        self._rows = rows
        # An answer that was reached without a look at pods is one that no eviction can change.
        self._pod_reads = 0

    def __len__(self) -> int:
        return self._rows.size

    def __iter__(self) -> Iterator[Node]:
        infos = self._rows.cluster.nodes.infos
        return (Node(infos[row], row, self) for row in self._rows.numbers.tolist())

    def allocatable(self, resource: str) -> Ints:
        return self._rows.allocatable(resource).copy()

    def requested(self, resource: str) -> Ints:
        return self._with_pods().requested(resource).copy()

    def count(self, namespace: str, labels: Mapping[str, str]) -> Ints:
        """How many pods of the namespace, with all these labels, each node holds."""
        return self._with_pods().count(PodSelector(equal_to(labels), frozenset((namespace,)), True)).copy()

    def map_label(self, key: str, function: Callable[[str | None], float]) -> Floats:
        """`function` of each node's value of a label, or of None. It runs once for each distinct value."""
        classes = self._rows.cluster.nodes.classes(key)
        values = [None, *classes.values]
        codes = self._rows.take(classes.column.view) + 1
        table = np.zeros(len(values))
        # Values that these nodes do not have are left alone: `function` may choke on one long since mended.
        for code in np.bincount(codes).nonzero()[0].tolist():
            table[code] = function(values[code])
        return table[codes]

    def _with_pods(self) -> Rows:
        self._pod_reads += 1
        return self._rows


class Cluster:
    """Valid during the call that it was given to."""

    __slots__ = ("_cache",)

    def __init__(self, cluster: cache.Cluster) -> None:
        self._cache = cluster

    @property
    def nodes(self) -> Nodes:
        return Nodes(Rows(self._cache))

    def node(self, name: str) -> Node | None:
        info = self._cache.node(name)
        return None if info is None else Node(info, self._cache.row_of(name), self.nodes)

    def namespace_labels(self, name: str) -> Mapping[str, str]:
        return self._cache.objects.namespace_labels(name)

    def is_bound(self, pod: Pod) -> bool:
        """False while the pod only holds room on its node, as it does during Permit."""
        return pod.uid in self._cache.pods and pod.uid not in self._cache.assumed
