"""Extended resources that devices back. On a node that does not offer one, a claim is made for the pod."""

import hashlib
from collections.abc import Collection, Sequence
from typing import Any

from scheduler.cache.cluster import Cluster
from scheduler.model.devices import CLASS_PREFIX, ContainerRequest
from scheduler.model.pod import PodInfo
from scheduler.plugins.devices.claims import FINALIZER, Claim
from scheduler.plugins.devices.classes import DeviceClass
from scheduler.plugins.devices.requests import Choice, ClaimSpec, DeviceCriteria, Requests
from scheduler.plugins.devices.wire import API

ANNOTATION = "resource.kubernetes.io/extended-resource-claim"
_INFIX = "-extended-resources-"


def class_for(resource: str, cluster: Cluster) -> DeviceClass | None:
    """Of several that name the resource, the newest."""
    if resource.startswith(CLASS_PREFIX):
        return cluster.objects.all(DeviceClass).get(resource.removeprefix(CLASS_PREFIX))
    classes = sorted(cluster.objects.where(DeviceClass, "resource", resource), key=lambda each: each.key)
    return max(classes, key=lambda each: each.created, default=None)


def requests_for(pod: PodInfo, resources: Collection[str]) -> list[ContainerRequest]:
    return [each for each in pod.devices.extended if each.resource in resources] if pod.devices else []


def claim_for(pod: PodInfo, requests: Sequence[ContainerRequest], cluster: Cluster) -> Claim:
    """Its name follows from the pod and the requests, so no retry or later leader makes a second one."""
    choices = []
    for request in requests:
        device_class = class_for(request.resource, cluster)
        assert device_class is not None
        choices.append(Choice(request.request, DeviceCriteria(device_class.key), request.count))
    identity = " ".join([pod.uid, *(f"{each.name}={each.criteria.device_class}" for each in choices)])
    name = f"{pod.name[:220].rstrip('-.')}{_INFIX}{hashlib.sha256(identity.encode()).hexdigest()[:8]}"
    key = f"{pod.namespace}/{name}"
    spec = ClaimSpec(Requests(tuple((choice,) for choice in choices)))
    return cluster.objects.all(Claim).get(key) or Claim(
        key=key, namespace=pod.namespace, name=name, controller_uid=pod.uid, spec=spec
    )


def claims_of(pod: PodInfo, cluster: Cluster) -> list[Claim]:
    """All that have been made for the pod, for this node or another."""
    return [
        claim for claim in cluster.objects.where(Claim, "controller_uid", pod.uid) if _INFIX in claim.name
    ]


def manifest(claim: Claim, pod: PodInfo) -> dict[str, Any]:
    owner = {"apiVersion": "v1", "kind": "Pod", "name": pod.name, "uid": pod.uid, "controller": True}
    metadata = {
        "name": claim.name,
        "namespace": claim.namespace,
        "annotations": {ANNOTATION: "true"},
        "ownerReferences": [owner],
        "finalizers": [FINALIZER],
    }
    requests = [
        {"name": each.name, "exactly": {"deviceClassName": each.criteria.device_class, "count": each.count}}
        for each in claim.spec.requests.choices
    ]
    spec = {"devices": {"requests": requests}}
    return {"apiVersion": API, "kind": "ResourceClaim", "metadata": metadata, "spec": spec}


def status(claim: Claim, requests: Sequence[ContainerRequest]) -> dict[str, Any]:
    """The pod's `status.extendedResourceClaimStatus`, by which the kubelet finds each container's devices."""
    mappings = [
        {"containerName": each.container, "resourceName": each.resource, "requestName": each.request}
        for each in requests
    ]
    return {"resourceClaimName": claim.name, "requestMappings": mappings}
