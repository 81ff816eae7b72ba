"""The nodes that an autoscaler would add."""

from collections.abc import Container, Iterable, Iterator
from itertools import count

from msgspec.structs import replace

from scheduler.model.affinity import HOSTNAME
from scheduler.model.kind import Object
from scheduler.model.node import NodeInfo
from scheduler.model.owners import bound_for, owner_of
from scheduler.model.pod import PodInfo
from scheduler.model.values import EMPTY, freeze
from scheduler.plugins.devices.slices import Slice
from scheduler.plugins.storage.objects import CSINode
from scheduler.simulation.queries.devices import copy_slice, list_local_slices


def generate_node_copies(
    node: NodeInfo,
    pods: Iterable[PodInfo],
    csi: CSINode | None,
    slices: Iterable[Slice],
    taken: Container[str],
) -> Iterator[list[Object]]:
    """Yield indefinitely a new node followed by its objects. Its DaemonSet pods are not yet placed."""
    daemons = [
        _remove_generated_claims(pod) for pod in pods if owner_of(pod)[0] == "DaemonSet" and not pod.finished
    ]
    local = list_local_slices(node.name, slices)
    taints = tuple(taint for taint in node.taints if not taint.is_passing)
    fresh = replace(
        node, taints=taints, unschedulable=False, images=EMPTY, conditions=freeze({"Ready": "True"})
    )
    for name in (name for i in count(1) if (name := f"{node.name}-new-{i}") not in taken):
        labels = freeze({**node.labels, HOSTNAME: name})
        objects: list[Object] = [replace(fresh, name=name, uid=name, labels=labels)]
        objects += [replace(csi, key=name)] if csi else []
        objects += [copy_slice(name, node.name, each) for each in local]
        for pod in daemons:
            own = f"{owner_of(pod)[1]}-{name}"
            objects.append(replace(bound_for(pod, name), name=own, uid=f"{pod.uid}/{name}"))
        yield objects


def _remove_generated_claims(pod: PodInfo) -> PodInfo:
    """Return `pod` without the claims that were created from templates for it."""
    if pod.devices is None:
        return pod
    refs = tuple(replace(ref, claim="") if ref.template else ref for ref in pod.devices.claims)
    return replace(pod, devices=replace(pod.devices, claims=refs, extended_claim=""))
