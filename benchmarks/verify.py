"""Checks what a run left in the API server, with none of Berth's own arithmetic."""

import functools
from collections import Counter, defaultdict
from typing import NamedTuple

from kubernetes.utils import parse_quantity

from benchmarks.traffic import CHURN_PREFIX
from benchmarks.workloads import ALLOCATABLE, GPUS, MEASURED, ZONE, ZONES, has_large_gpus
from tests.support import devices

_amount = functools.lru_cache(maxsize=10_000)(parse_quantity)


class Placed(NamedTuple):
    labels: dict
    node: str
    zone: str | None
    uid: str
    # Its ResourceClaims, as stored.
    claims: list


def _each(api, kind, namespace=None):
    """A page at a time: 150,000 pods as dicts take gigabytes."""
    query = {"limit": "500"}
    while True:
        page = api.request("GET", api.path(kind, None, namespace), query=query)
        yield from page["items"] or ()
        if not page["metadata"].get("continue"):
            return
        query["continue"] = page["metadata"]["continue"]


def verify(api, expected, rule, namespace=MEASURED):
    """How many measured pods have exactly one Scheduled Event, and what is wrong with the placements."""
    allocatable, zones = {}, {}
    for node in _each(api, "Node"):
        name = node["metadata"]["name"]
        allocatable[name], zones[name] = node["status"]["allocatable"], node["metadata"]["labels"][ZONE]
    claims = {each["metadata"]["name"]: each for each in _each(api, f"{devices.API}/ResourceClaim", MEASURED)}
    used, placed = defaultdict(Counter), {}
    for pod in _each(api, "Pod"):
        metadata = pod["metadata"]
        if node := pod["spec"].get("nodeName"):
            used[node]["pods"] += 1
            for container in pod["spec"]["containers"]:
                for resource, amount in container["resources"].get("requests", {}).items():
                    used[node][resource] += _amount(amount)
            if namespace in (None, metadata["namespace"]):
                its = [claims[each["resourceClaimName"]] for each in pod["spec"].get("resourceClaims", ())]
                uid = metadata["uid"]
                placed[uid] = Placed(metadata["labels"], node, zones.get(node), uid, its)
    problems = [] if len(placed) == expected else [f"{len(placed):,} of {expected:,} pods are bound"]
    for node, amounts in used.items():
        room = allocatable.get(node, ALLOCATABLE if node.startswith(CHURN_PREFIX) else {})
        problems += (
            f"{node} is overfilled: {resource}"
            for resource, amount in amounts.items()
            if amount > _amount(room.get(resource, "0"))
        )
    problems += rule(placed.values()) if rule else ()
    events = Counter(
        event["involvedObject"]["uid"]
        for event in _each(api, "Event", namespace)
        if event["reason"] == "Scheduled"
    )
    return sum(events[uid] == 1 for uid in placed), problems[:10]


def even_zones(placed):
    counts = Counter(dict.fromkeys(ZONES, 0))
    counts.update(pod.zone for pod in placed)
    if max(counts.values()) - min(counts.values()) > 1:
        yield f"zones are uneven: {dict(counts)}"


def one_per_host(placed):
    for (app, node), count in Counter((pod.labels["app"], pod.node) for pod in placed).items():
        if count > 1:
            yield f"{node} has {count} pods of {app}"


def a_large_gpu_each(placed):
    holders = Counter()
    for pod in placed:
        [claim] = pod.claims
        name, given = claim["metadata"]["name"], devices.allocated(claim)
        holders.update(given)
        if not has_large_gpus(pod.node) or given not in ([f"{pod.node}/{gpu}"] for gpu in GPUS):
            yield f"claim {name} has {given}, and not one large GPU of {pod.node}"
        if [user["uid"] for user in claim["status"].get("reservedFor", ())] != [pod.uid]:
            yield f"claim {name} is not reserved for its pod"
    yield from (f"{device} is in {count} claims" for device, count in holders.items() if count > 1)
