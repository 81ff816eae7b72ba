"""Changes to one node that might let a pod onto it. The caller verifies them."""

from collections.abc import Callable, Iterator
from functools import partial

from msgspec.structs import replace

from scheduler.cache.transaction import Transaction
from scheduler.explain.suggestions.pod_steps import find_unmet_requirements
from scheduler.explain.suggestions.steps import Impact, Step
from scheduler.model.node import NodeInfo
from scheduler.model.taints import CORDON, Taint
from scheduler.model.values import freeze
from scheduler.simulation.queries.node_eligibility import is_pool_taint, list_permanent_taints
from scheduler.simulation.queries.rejections import NodeRejections


def generate_node_steps(rejections: NodeRejections, node: NodeInfo) -> Iterator[Step]:
    pod, cluster, kinds = rejections.attempt.pod, rejections.attempt.cluster, rejections.eligibility

    def step(harm: Impact, verb: str, rest: str, edit: Callable[[NodeInfo], NodeInfo]) -> Step:
        def edit_cluster(transaction: Transaction) -> None:
            transaction.put(edit(cluster.node(node.name) or node))

        return Step(harm, verb, rest, edit_cluster=edit_cluster, node=node.name)

    if any(rule.plugin == "NodeUnschedulable" for rule in rejections.node_rejections[node.name]):
        yield step(Impact.UNCORDONS, "uncordon", node.name, _uncordon_node)
    for taint in list_permanent_taints(node, pod):
        # Without it, every pod could fill a node that is kept for a few.
        if not (kinds.list_special_resources(node) or is_pool_taint(taint, node)):
            text = f"the taint {taint} from {node.name}"
            yield step(Impact.EDITS_NODE, "remove", text, partial(_remove_taint, taint))
    terms = (find_unmet_requirements(term.labels, node) for term in pod.node_rule.terms or ())
    for required in find_unmet_requirements(pod.node_rule.selector, node) + min(terms, key=len, default=[]):
        # A label that states a fact, such as a zone, a pool or a model of GPU, is not ours to suggest.
        vendors = (name.partition("/")[0] + "/" for name in kinds.list_special_resources(node))
        is_fact = "kubernetes.io/" in required.key or required.key.startswith(tuple(vendors))
        if (
            required.operator == "In"
            and required.values
            and not (is_fact or kinds.is_identity_label(required.key))
        ):
            label = {required.key: min(required.values)}
            text = f"{node.name} {required.key}={label[required.key]}"
            yield step(Impact.EDITS_NODE, "label", text, partial(_add_label, label))


def _uncordon_node(node: NodeInfo) -> NodeInfo:
    return replace(_remove_taint(CORDON, node), unschedulable=False)


def _remove_taint(taint: Taint, node: NodeInfo) -> NodeInfo:
    return replace(node, taints=tuple(each for each in node.taints if each != taint))


def _add_label(label: dict[str, str], node: NodeInfo) -> NodeInfo:
    return replace(node, labels=freeze({**node.labels, **label}))
