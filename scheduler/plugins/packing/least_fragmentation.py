"""Prefers the node on which a pod would leave the most of a scarce resource usable.

After Weng et al., "Beware of Fragmentation", USENIX ATC 2023: what is free on a node is usable in proportion
to the share of pods that would still fit there.
"""

from typing import NamedTuple, override

import numpy as np

from scheduler.cache.arrays import Floats, Scores
from scheduler.cache.cluster import Cluster
from scheduler.cache.rows import Rows
from scheduler.cache.usage import PODS
from scheduler.framework.args import Args
from scheduler.framework.interface import MAX_SCORE, Score
from scheduler.framework.spec import ArgumentError, Scope, Spec
from scheduler.model.pod import PodInfo
from scheduler.model.resources import is_extended
from scheduler.model.selectors import key_problem
from scheduler.plugins.packing.mix import Mix, ShapesOf

# Pods that need a whole large node may be too rare to show in the mix. So starting on a node costs this share
# of its scarce resource, and less if it has fewer CPUs than the largest.
_OPENING_COST = 0.04
# Room that is left over costs just enough to send ties to the fuller node.
_LEFTOVER_COST = 0.0025


class LeastFragmentationArgs(Args, frozen=True):
    resource: str = "nvidia.com/gpu"


class _State(NamedTuple):
    mix: Mix
    # The pod's requests.
    scarce: int
    cpu: int
    memory: int
    # The most that any one node has.
    most_scarce: int
    most_cpu: int


class LeastFragmentation(Score[_State]):
    # It reads only sums, but is not `sums_only`: its results cost enough to be worth keeping the first time.
    spec = Spec("LeastFragmentation", args=LeastFragmentationArgs, score_scope=Scope.NODE_PODS)

    def __init__(self, args: LeastFragmentationArgs) -> None:
        name = args.resource
        if key_problem(name) or not (is_extended(name) or name.startswith("hugepages-")):
            problem = f"{name[:80]!r} is neither an extended resource, such as nvidia.com/gpu, nor huge pages"
            raise ArgumentError("resource", problem)
        self._resource = name
        self._shapes = ShapesOf(name)

    @override
    def pre_score(self, pod: PodInfo, feasible: Rows) -> _State:
        """No pod is skipped: one that needs no GPU can still take the CPU that a GPU pod would need."""
        cluster, requests = feasible.cluster, pod.requests
        return _State(
            cluster.get_index(self._shapes).mix(),
            requests.get(self._resource, 0),
            requests.get("cpu", 0),
            requests.get("memory", 0),
            *cluster.derive(_largest, self._resource),
        )

    @override
    def score(self, state: _State, rows: Rows) -> Scores:
        """The cost of each node, in units of the scarce resource."""
        scarce, cpu, memory = _free(rows, self._resource), _free(rows, "cpu"), _free(rows, "memory")
        cost = state.mix.share_fitting(scarce, cpu, memory)
        unopened_cpu = rows.allocatable("cpu") * (rows.requested(self._resource) == 0)
        cost += unopened_cpu * (_OPENING_COST / state.most_cpu)
        cost *= scarce

        # A node that offers none can pass the filters, if its devices stand in for the resource.
        scarce -= state.scarce
        scarce[scarce < 0] = 0
        cpu -= state.cpu
        memory -= state.memory
        kept = state.mix.share_fitting(scarce, cpu, memory)
        kept[rows.allocatable(PODS) - rows.requested(PODS) <= 1] = 0
        cost += scarce * (_LEFTOVER_COST - kept)
        cost += cpu * (_LEFTOVER_COST * state.most_scarce / state.most_cpu)
        return cost

    @override
    def normalize(self, state: _State, raw: Scores) -> Scores:
        """Only the cheapest nodes get 100. The root keeps small losses from vanishing beside the worst."""
        excess: Floats = raw - raw.min()
        if worst := excess.max():
            excess /= worst
        np.sqrt(excess, out=excess)
        excess *= MAX_SCORE
        return MAX_SCORE - np.ceil(excess, out=excess)


def _free(rows: Rows, resource: str) -> Floats:
    """Negative on a node that is overcommitted, where no shape that needs the resource fits."""
    return (rows.allocatable(resource) - rows.requested(resource)).astype(np.float64)


def _largest(cluster: Cluster, resource: str) -> tuple[int, int]:
    """The most of the resource and of CPU on a node that offers it, or on any if none does. At least 1."""
    rows = Rows(cluster)
    scarce, cpu = rows.allocatable(resource), rows.allocatable("cpu")
    return int(scarce.max(initial=1)), int((cpu[scarce > 0] if scarce.any() else cpu).max(initial=1))
