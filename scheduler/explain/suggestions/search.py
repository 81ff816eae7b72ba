"""Proposes the lowest-impact changes that would make a pod fit, and verifies each with the engine."""

from bisect import bisect_left
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice

from msgspec.structs import replace

from scheduler.cache.cluster import Cluster
from scheduler.cache.transaction import Transaction
from scheduler.explain.suggestions.moves import MovePlan
from scheduler.explain.suggestions.node_steps import generate_node_steps
from scheduler.explain.suggestions.pod_steps import generate_pod_steps, make_soft_topology_step
from scheduler.explain.suggestions.steps import Impact, Step
from scheduler.model.affinity import HOSTNAME, ZONE
from scheduler.model.node import NodeInfo
from scheduler.model.pod import PodInfo
from scheduler.plugins.devices.slices import Slice
from scheduler.plugins.storage.objects import CSINode
from scheduler.simulation.queries.new_nodes import generate_node_copies
from scheduler.simulation.queries.rejections import NodeRejections

_MAX_NODES = 6
_MAX_SUGGESTIONS = 5


@dataclass(frozen=True, slots=True)
class Suggestion:
    """With all `steps` applied, the pod is scheduled to `node`."""

    steps: tuple[Step, ...]
    node: str
    # What else would follow, if it is more than the pod's start.
    effect: str = ""
    # How to make the moves that are among the steps.
    plan: MovePlan | None = None


def sort_by_impact(remedies: Iterable[Suggestion]) -> list[Suggestion]:
    """Sort by the highest-impact step, and then by the next highest."""
    return sorted(remedies, key=lambda remedy: sorted((step.harm for step in remedy.steps), reverse=True))


# Schedules the pods, returns their nodes by UID, and rolls back.
DryRun = Callable[[Sequence[PodInfo]], Mapping[str, str]]


class SuggestionSearch:
    """`pods` is one pod, or the unplaced members of a gang, of which `needed` must fit."""

    def __init__(self, cluster: Cluster, try_placing: DryRun, pods: Sequence[PodInfo], needed: int) -> None:
        self._cluster = cluster
        self._dry_run = try_placing
        self._pods = pods
        self._needed = needed
        self._results: dict[tuple[str, ...], str | None] = {}
        self._proposals: list[list[Step]] = []
        self._template_nodes: list[NodeInfo] = []
        # The topology key of which the gang requires one domain.
        self._required = ""
        self._max_steps: list[Step] = []
        self._ineligible: Container[str] = ()

    def propose_for_max(self, max_step: Step, lower: list[Step]) -> None:
        """For a unit over its team's max. Every other change is then tried together with `max_step`."""
        self._max_steps = [max_step]
        self._proposals += [self._max_steps, lower]

    def propose_for_nodes(self, rejections: NodeRejections) -> None:
        """The cluster must be unchanged since `rejections` was computed."""
        self._ineligible = rejections.ineligible
        for name, *_ in rejections.group_nodes()[:_MAX_NODES]:
            if name not in rejections.outside_domain and name not in rejections.ineligible:
                node = self._cluster.node(name)
                assert node is not None
                on_pod, on_node = (
                    list(generate_pod_steps(rejections, node)),
                    list(generate_node_steps(rejections, node)),
                )
                self._proposals += [on_pod, on_node, on_node + on_pod]
        self._template_nodes = self._select_template_nodes(rejections)
        if (gang := rejections.attempt.pod.gang) and gang.required and rejections.attempt.grouping:
            self._required = gang.required
            self._proposals.append([make_soft_topology_step(gang.required)])

    def verify_proposals(self, find_moves: Callable[[], MovePlan | None]) -> list[Suggestion]:
        """Return the proposals that work, the lowest impact first."""
        found = self._suggest_moves(find_moves)
        for steps in (*self._proposals, self._find_fewest_new_nodes()):
            if steps and (node := self._try_steps(steps := self._prepend_max_step(steps))):
                found.append(self._minimize_steps(steps, node))
        # Keep one of each category, so that the list is not five ways to lower a request.
        sorts: dict[frozenset[tuple[Impact, str]], Suggestion] = {}
        for remedy in sort_by_impact(found):
            sorts.setdefault(frozenset((step.harm, step.verb) for step in remedy.steps), remedy)
        kept = [remedy for sort, remedy in sorts.items() if not any(other < sort for other in sorts)]
        return kept[:_MAX_SUGGESTIONS]

    def _suggest_moves(self, find_moves: Callable[[], MovePlan | None]) -> list[Suggestion]:
        with Transaction(self._cluster) as transaction:
            for step in self._max_steps:
                step.edit_cluster(transaction)
            if (plan := find_moves()) is None:
                return []
        steps = (
            Step(Impact.MOVES, "move", f"{pod.key} from {pod.node_name} to {to}") for pod, to in plan.moves
        )
        return [Suggestion((*self._max_steps, *steps), plan.node, plan=plan)]

    def _prepend_max_step(self, steps: list[Step]) -> list[Step]:
        return [*self._max_steps, *(step for step in steps if step not in self._max_steps)]

    def _minimize_steps(self, steps: list[Step], node: str) -> Suggestion:
        for step in list(steps):
            fewer = [other for other in steps if other is not step]
            if fewer and (found := self._try_steps(fewer)):
                steps, node = fewer, found
        return Suggestion(tuple(steps), node)

    def _try_steps(self, steps: list[Step]) -> str | None:
        """Return the last placed pod's node, or None if too few are placed or a node is ineligible."""
        key = tuple(map(str, steps))
        if key not in self._results:
            with Transaction(self._cluster) as transaction:
                pods = [replace(pod, may_preempt=False) for pod in self._pods]
                for step in steps:
                    step.edit_cluster(transaction)
                    pods = list(map(step.edit_pod, pods))
                nodes = list(self._dry_run(pods).values())
            # Eligibility is computed for one member, and other members may need another node type.
            is_on_ineligible_node = len(pods) == 1 and any(step.verb == "tolerate" for step in steps)
            is_on_ineligible_node = is_on_ineligible_node and any(node in self._ineligible for node in nodes)
            self._results[key] = (
                nodes[-1] if len(nodes) >= self._needed and not is_on_ineligible_node else None
            )
        return self._results[key]

    def _select_template_nodes(self, rejections: NodeRejections) -> list[NodeInfo]:
        """Return one node of each type that only its current pods make infeasible."""
        resolvable = rejections.device_freeing_attempt.diagnose().resolvable
        kinds: dict[object, NodeInfo] = {}
        for name in rejections.node_rejections:
            row = self._cluster.row_of(name)
            is_wrong = name in rejections.without_devices or name in rejections.ineligible
            if resolvable[row] and not is_wrong and len(kinds) < _MAX_NODES:
                node = self._cluster.nodes.infos[row]
                csi = self._cluster.objects.all(CSINode).get(name)
                abilities = node.features, csi.drivers if csi else None
                kinds.setdefault((node.allocatable, node.taints, node.labels.get(ZONE), abilities), node)
        return list(kinds.values())

    def _find_fewest_new_nodes(self) -> list[Step]:
        def adding(like: NodeInfo, number: int) -> list[Step]:
            text = f"{'a node' if number == 1 else f'{number} nodes'} like {like.name}"
            if self._required in like.labels and self._required != HOSTNAME:
                text += f" in {self._required}={like.labels[self._required]}"
            add = partial(self._add_nodes, like, number)
            return self._prepend_max_step([Step(Impact.ADDS_NODES, "add", text, edit_cluster=add)])

        like = next(
            (node for node in self._template_nodes if self._try_steps(adding(node, self._needed))), None
        )
        if like is None:
            return []
        numbers = range(1, self._needed + 1)
        return adding(
            like, numbers[bisect_left(numbers, True, key=lambda n: bool(self._try_steps(adding(like, n))))]
        )

    def _add_nodes(self, like: NodeInfo, number: int, transaction: Transaction) -> None:
        cluster = self._cluster
        csi, taken = cluster.objects.all(CSINode).get(like.name), {node.name for node in cluster.nodes.infos}
        pods, slices = list(cluster.pods_on(like.name)), cluster.objects.all(Slice).values()
        for node, *others in islice(generate_node_copies(like, pods, csi, slices, taken), number):
            transaction.put(node)
            for obj in others:
                transaction.put(replace(obj, node_name=node.key) if isinstance(obj, PodInfo) else obj)
