"""Measured load as columns, beside sums over the pods that are too new to show in it.

A table follows the nodes' generations when it is read, so adding a pod or a node pays nothing for it.
"""

import math
from collections.abc import Iterable
from enum import IntEnum
from typing import override

import numpy as np

from scheduler.cache.arrays import Floats
from scheduler.cache.cluster import Cluster
from scheduler.cache.cluster_index import ClusterIndex
from scheduler.cache.nodes import NodeState, NodeTable
from scheduler.model.kind import Object
from scheduler.model.pod import PodInfo
from scheduler.model.resources import Resources
from scheduler.plugins.load.samples import MEASURED, LoadSample, LoadSource


class Load(IntEnum):
    """The columns of one resource, in millicores or bytes. With no reading, all but CAPACITY are 0."""

    CAPACITY = 0
    MEASURED = 1
    LATEST = 2
    # The higher of the last reading and the window's mean: a mean alone would take minutes to show new pods.
    LEVEL = 3
    DEVIATION = 4
    # Sums over the new pods: of requests, and of requests with the scoring defaults filled in.
    NEW_REQUESTS = 5
    NEW_SCORED = 6
    # The same for the parts of `cpu_terms`.
    NEW_LIMITED = 7
    NEW_UNLIMITED = 8
    NEW_BARE = 9


def cpu_terms(resources: Resources) -> tuple[int, int, int]:
    """Limits plus overhead; the requests of containers with no limit; and how many have neither."""
    limited, unlimited, bare = resources.overhead_cpu, 0, 0
    for request, limit in resources.running_cpu:
        if limit:
            limited += limit
        elif request:
            unlimited += request
        else:
            bare += 1
    return limited, unlimited, bare


def _new_pods(pods: Iterable[PodInfo], since: float) -> list[Resources]:
    """A pod has no start time until a kubelet takes it, but a manifest may say Running and give none."""
    return [
        pod.resources
        for pod in pods
        if pod.start_time > since and (pod.start_time < math.inf or pod.phase != "Running")
    ]


class _Table:
    def __init__(self, sample: LoadSample, nodes: NodeTable) -> None:
        self.sample = sample
        self._nodes = nodes
        self._generation = -1
        self._columns: Floats = np.zeros((len(MEASURED), len(Load), 0))

    def columns(self) -> Floats:
        nodes, size = self._nodes, len(self._nodes.states)
        if self._generation != nodes.generation:
            if (missing := size - self._columns.shape[2]) > 0:
                self._columns = np.pad(self._columns, ((0, 0), (0, 0), (0, missing + 64)))
            for row in (nodes.row_generation[:size] > self._generation).nonzero()[0].tolist():
                self._columns[:, :, row] = [self._cells(nodes.states[row], i) for i in range(len(MEASURED))]
            self._generation = nodes.generation
        view = self._columns[:, :, :size]
        view.flags.writeable = False
        return view

    def _cells(self, state: NodeState, i: int) -> list[float]:
        node, resource, sample = state.info, MEASURED[i], self.sample
        assert node is not None
        cells = [0.0] * len(Load)
        capacity = cells[Load.CAPACITY] = node.capacity.get(resource) or node.allocatable.get(resource, 0)
        use = sample.uses[resource].get(node.name)
        if use is None:
            return cells
        unit = capacity if sample.relative else 1
        level = max(use.latest, use.mean)
        cells[Load.MEASURED : Load.NEW_REQUESTS] = 1, use.latest * unit, level * unit, use.deviation * unit
        if new := _new_pods(state.pods.values(), use.at - sample.source.warm_up):
            cells[Load.NEW_REQUESTS] = sum(resources.requests.get(resource, 0) for resources in new)
            cells[Load.NEW_SCORED] = sum(resources.scored_placed[i] for resources in new)
            if resource == "cpu":
                cells[Load.NEW_LIMITED :] = map(sum, zip(*map(cpu_terms, new), strict=True))
        return cells


class LoadIndex(ClusterIndex):
    """The last sample of each source. Whoever polls a source removes its sample when it stops."""

    def __init__(self, cluster: Cluster) -> None:
        self._nodes = cluster.nodes
        samples = cluster.objects.all(LoadSample).values()
        self._tables = {sample.source: _Table(sample, cluster.nodes) for sample in samples}

    def columns(self, source: LoadSource) -> Floats | None:
        """Indexed by place in MEASURED, by Load, and by row. None until the source has a sample."""
        table = self._tables.get(source)
        return table.columns() if table else None

    def count_unmeasured(self, source: LoadSource) -> int:
        """The nodes that lack a fresh reading of some resource."""
        columns = self.columns(source)
        measured = 0 if columns is None else np.count_nonzero(columns[:, Load.MEASURED].all(axis=0))
        return len(self._nodes.states) - int(measured)

    @override
    def object_changed(self, old: Object | None, new: Object | None) -> None:
        if isinstance(new, LoadSample):
            self._touch_all()
            table = self._tables[new.source] = _Table(new, self._nodes)
            # Now, so that no cycle has to visit every node.
            table.columns()
        elif isinstance(old, LoadSample):
            del self._tables[old.source]
            self._touch_all()

    def _touch_all(self) -> None:
        """Remembered results depend on the sample too."""
        for row in range(len(self._nodes.states)):
            self._nodes.touch(row)
