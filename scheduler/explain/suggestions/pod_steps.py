"""Changes to a pod that might let it onto one node. The caller verifies them."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from msgspec.structs import replace

from scheduler.cache.rows import Rows
from scheduler.explain.suggestions.steps import Impact, Step
from scheduler.model.gangs import Members
from scheduler.model.node import NodeInfo
from scheduler.model.owners import stays_with_node
from scheduler.model.pod import PodInfo
from scheduler.model.quantity import format_amount, is_bytes
from scheduler.model.selectors import Requirement, Selector
from scheduler.model.taints import Taint, Toleration
from scheduler.model.values import FrozenMap
from scheduler.plugins.shared.wording import requirement_text, resource_name
from scheduler.simulation.queries.node_eligibility import list_permanent_taints
from scheduler.simulation.queries.rejections import NodeRejections


def generate_pod_steps(rejections: NodeRejections, node: NodeInfo) -> Iterator[Step]:
    pod, cluster = rejections.attempt.pod, rejections.attempt.cluster
    plugins = {rule.plugin for rule in rejections.node_rejections[node.name]}
    rows = rejections.attempt.beside_nominees(Rows(cluster, np.array([cluster.row_of(node.name)])))
    if "NodeResourcesFit" in plugins:
        for name, amount in pod.requests.items():
            free = _round_down(name, int(rows.allocatable(name)[0] - rows.requested(name)[0]))
            if 0 < free < amount:
                yield make_lower_request_step(name, free)
    for taint in list_permanent_taints(node, pod):
        yield Step(Impact.WIDENS, "tolerate", str(taint), partial(_add_toleration, taint))
    for requirement in find_unmet_requirements(pod.node_rule.selector, node):
        text = f"{requirement_text(requirement)} from the nodeSelector"
        yield Step(Impact.WIDENS, "drop", text, partial(_remove_requirement, requirement))
    if "NodeAffinity" in plugins and pod.node_rule.terms is not None and not stays_with_node(pod):
        yield Step(Impact.WIDENS, "drop", "the required node affinity", _remove_node_affinity)
    if "NodePorts" in plugins:
        yield Step(Impact.SHRINKS, "drop", "the hostPort", lambda pod: replace(pod, ports=()))
    if "InterPodAffinity" in plugins:
        for anti in sorted({term.anti for term in pod.terms if not term.weight}):
            text = f"the pod {'anti-affinity' if anti else 'affinity'} preferred, not required"
            yield Step(Impact.SOFTENS, "make", text, partial(_soften_pod_affinity, anti))
    if "PodTopologySpread" in plugins:
        for key in dict.fromkeys(each.topology_key for each in pod.spread if each.hard):
            text = f"the spread over {key} to ScheduleAnyway"
            yield Step(Impact.SOFTENS, "set", text, partial(_soften_spread, key))


def make_soft_topology_step(key: str) -> Step:
    text = f"the gang's topology {key} preferred, not required"
    return Step(Impact.SOFTENS, "make", text, partial(_soften_gang_topology, key))


def make_lower_request_step(resource: str, most: int) -> Step:
    amount = _round_down(resource, most)
    text = f"the {resource_name(resource)} request to {format_amount(resource, amount)}"
    return Step(Impact.SHRINKS, "lower", text, partial(_lower_request, resource, amount))


def get_rounding_unit(resource: str, amount: int) -> int:
    """Return a unit whose multiples near `amount` are formatted exactly by `format_amount`."""
    if not is_bytes(resource):
        return 1
    return max((1024**power for power in range(1, 7) if 1024**power <= amount), default=4) // 4


def _round_down(resource: str, amount: int) -> int:
    return amount - amount % get_rounding_unit(resource, amount)


def find_unmet_requirements(selector: Selector, node: NodeInfo) -> list[Requirement]:
    failing = (each for each in selector.requirements if not each.accepts(node.labels.get(each.key)))
    return sorted(failing, key=requirement_text)


def _lower_request(name: str, amount: int, pod: PodInfo) -> PodInfo:
    def lowered(amounts: FrozenMap[int]) -> FrozenMap[int]:
        return FrozenMap({each: min(n, amount) if each == name else n for each, n in amounts.items()})

    old = pod.resources
    return replace(
        pod,
        resources=replace(old, requests=lowered(old.requests), scored_incoming=lowered(old.scored_incoming)),
    )


def _add_toleration(taint: Taint, pod: PodInfo) -> PodInfo:
    return replace(
        pod, tolerations=(*pod.tolerations, Toleration(taint.key, "Equal", taint.value, taint.effect))
    )


def _remove_requirement(requirement: Requirement, pod: PodInfo) -> PodInfo:
    selector = Selector(pod.node_rule.selector.requirements - {requirement})
    return replace(pod, node_rule=replace(pod.node_rule, selector=selector))


def _soften_pod_affinity(anti: bool, pod: PodInfo) -> PodInfo:
    terms = (
        replace(term, weight=term.weight or 100, broad=None) if term.anti == anti else term
        for term in pod.terms
    )
    return replace(pod, terms=tuple(terms))


def _soften_gang_topology(key: str, pod: PodInfo) -> PodInfo:
    if (gang := pod.gang) is None or gang.required != key:
        return pod
    preferred = gang.preferred or key
    marks = Members(gang.key), Members(gang.key, preferred=preferred)
    return replace(pod, gang=replace(gang, required="", preferred=preferred, marks=marks))


def _soften_spread(key: str, pod: PodInfo) -> PodInfo:
    spread = (replace(each, hard=False) if each.topology_key == key else each for each in pod.spread)
    return replace(pod, spread=tuple(spread))


def _remove_node_affinity(pod: PodInfo) -> PodInfo:
    return replace(pod, node_rule=replace(pod.node_rule, terms=None))
