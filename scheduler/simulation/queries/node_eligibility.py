"""Identifies the nodes that are not intended for a pod: those of another pool or hardware type."""

from collections.abc import Container, Iterable

from scheduler.cache.cluster import Cluster
from scheduler.model.node import NodeInfo
from scheduler.model.pod import PodInfo
from scheduler.model.resources import is_extended
from scheduler.model.selectors import Requirement
from scheduler.model.taints import BLOCKING, Taint, untolerated
from scheduler.plugins.devices.slices import Slice
from scheduler.simulation.queries.pools import POOL_LABELS

_PLATFORM_LABELS = ("kubernetes.io/os", "kubernetes.io/arch")
_CONTROL_PLANE = ("node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master")


def list_permanent_taints(node: NodeInfo, pod: PodInfo) -> list[Taint]:
    """Exclude the taints of unhealthy, cordoned or terminating nodes, which no suggestion should bypass."""
    return [taint for taint in untolerated(node.taints, pod.tolerations, BLOCKING) if not taint.is_passing]


def is_pool_taint(taint: Taint, node: NodeInfo) -> bool:
    """A dedicated pool's nodes have a label and a taint with the same key and value."""
    return node.labels.get(taint.key) == taint.value


class NodeEligibility:
    def __init__(self, pod: PodInfo, cluster: Cluster) -> None:
        self._pod = pod
        nodes = cluster.nodes.infos
        self._drivers = {
            each.reach: f"{each.pool.partition('/')[0]} devices"
            for each in cluster.objects.all(Slice).values()
            if isinstance(each.reach, str) and each.devices
        }
        extended = {
            amounts: {name for name, amount in amounts.items() if amount and is_extended(name)}
            for amounts in {node.allocatable for node in nodes}
        }
        # What every node offers, such as network interfaces, sets none apart. A GPU always does.
        common = {name for name in next(iter(extended.values()), ()) if "gpu" not in name}
        common.intersection_update(*extended.values())
        self._scarce = {amounts: sorted(names - common) for amounts, names in extended.items()}
        self._all_have_devices = len(self._drivers) >= len(nodes)
        offered = set[str]().union(*extended.values())
        supplied = pod.devices.supplied if pod.devices else frozenset()
        self._requested_resources = sorted((pod.requests.keys() & offered) - supplied)
        self._requests_devices = bool(pod.devices and (pod.devices.claims or supplied))
        self._selected = {each.key for each in _list_requirements(pod)}
        self._pool_keys = {t.key for node in nodes for t in node.taints if is_pool_taint(t, node)}
        # A requirement that no node meets may be a typo, so it is reported as a rejection.
        self._identity_requirements = [
            each
            for each in sorted(pod.node_rule.selector.requirements, key=lambda each: each.key)
            if self.is_identity_label(each.key)
            and any(each.accepts(node.labels.get(each.key)) for node in nodes)
        ]

    def is_identity_label(self, key: str) -> bool:
        """Whether the label `key` identifies a node's pool or platform."""
        return key in (*POOL_LABELS, *_PLATFORM_LABELS) or key in self._pool_keys or key.endswith("pool")

    def list_special_resources(self, node: NodeInfo) -> list[str]:
        """Return the extended resources and devices that distinguish `node` from the others."""
        driver = self._drivers.get(node.name, "")
        is_distinctive = driver and ("gpu" in driver or not self._all_have_devices)
        return self._scarce[node.allocatable] + [driver] * bool(is_distinctive)

    def describe_ineligibility(self, node: NodeInfo, plugins: Container[str], *, unequipped: bool) -> str:
        """Return a phrase to follow "3 nodes", or "" if `node` is eligible. `plugins` reject the node."""
        if "NodePool" in plugins:
            return "outside its scheduler's node pool"
        if "NodeResourcesFit" in plugins:
            for name in self._requested_resources:
                if not node.allocatable.get(name):
                    return f"with no {name}"
        if unequipped and self._drivers and node.name not in self._drivers:
            return "with no devices"
        if "NodeAffinity" in plugins:
            for each in self._identity_requirements:
                if not each.accepts(node.labels.get(each.key)):
                    return f"of another {each.key}"
        taints = list_permanent_taints(node, self._pod) if "TaintToleration" in plugins else []
        if any(taint.key in _CONTROL_PLANE for taint in taints):
            return "of the control plane"
        if (taints or "NodeAffinity" in plugins) and (equipment := self.list_special_resources(node)):
            is_used = self._requests_devices or any(name in self._pod.requests for name in equipment)
            return "" if is_used else f"for pods that use {equipment[0]}"
        for taint in taints:
            if is_pool_taint(taint, node) and taint.key not in self._selected:
                return f"of the pool {taint.key}={taint.value}"
        return ""


def _list_requirements(pod: PodInfo) -> Iterable[Requirement]:
    selectors = (pod.node_rule.selector, *(term.labels for term in pod.node_rule.terms or ()))
    return (each for selector in selectors for each in selector.requirements)
