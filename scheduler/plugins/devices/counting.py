"""Devices as quotas count them: by class, under the names that ResourceQuota uses."""

from collections import Counter

from scheduler.cache.cluster import Cluster
from scheduler.model.devices import CLASS_PREFIX, QUOTA_SUFFIX
from scheduler.model.pod import PodInfo
from scheduler.plugins.devices.claims import Claim
from scheduler.plugins.devices.classes import DeviceClass
from scheduler.plugins.devices.extended import class_for
from scheduler.plugins.devices.index import DeviceIndex
from scheduler.plugins.devices.requests import MAX_DEVICES, DeviceCriteria
from scheduler.plugins.devices.work_budget import WorkBudget

_EFFORT = 20_000


def claimed(pod: PodInfo, cluster: Cluster) -> dict[str, Counter[str]]:
    if pod.devices is None:
        return {}
    names = [ref.claim for ref in pod.devices.claims]
    # Until the pod is bound, its extended resources are among its requests, and must not count twice.
    if not pod.devices.extended:
        names.append(pod.devices.extended_claim)
    claims = cluster.objects.all(Claim)
    return {key: _devices(claims.get(key)) for key in (f"{pod.namespace}/{name}" for name in names if name)}


def aliases(resource: str, cluster: Cluster) -> tuple[str, ...]:
    if (device_class := _class_of(resource, cluster)) is None:
        return ()
    names = [device_class.key + QUOTA_SUFFIX, CLASS_PREFIX + device_class.key]
    if device_class.resource and class_for(device_class.resource, cluster) is device_class:
        names.append(device_class.resource)
    return tuple(names)


def total(resource: str, cluster: Cluster) -> int | None:
    if (device_class := _class_of(resource, cluster)) is None or device_class.problem:
        return 0
    device_index, effort = cluster.get_index(DeviceIndex), WorkBudget(_EFFORT)
    offer = (
        device_index.offers.current(DeviceCriteria(device_class.key), effort)
        if device_index.catch_up(effort)
        else None
    )
    return None if offer is None else int(offer.selected.sum())


def _class_of(resource: str, cluster: Cluster) -> DeviceClass | None:
    if resource.endswith(QUOTA_SUFFIX):
        return cluster.objects.all(DeviceClass).get(resource.removesuffix(QUOTA_SUFFIX))
    return class_for(resource, cluster)


def _devices(claim: Claim | None) -> Counter[str]:
    """What it was allocated, or until then the most that it could be. Admin access takes no device."""
    counts = Counter[str]()
    if claim is None:
        return counts
    requests = claim.spec.requests
    if claim.allocation is not None:
        classes = {
            choice.name: choice.criteria.device_class for choice in requests.choices if not choice.admin
        }
        results = (result for result in claim.allocation.results if result.request in classes)
        return Counter(classes[result.request] + QUOTA_SUFFIX for result in results)
    for choices in requests.each:
        most = Counter[str]()
        for choice in (choice for choice in choices if not choice.admin):
            most |= Counter({choice.criteria.device_class + QUOTA_SUFFIX: choice.count or MAX_DEVICES})
        counts += most
    return counts
