"""What a read of a cluster holds about its schedulers, as terse manifests."""

import json
from datetime import UTC, datetime

from scheduler.manifests.manifest import RELEASE_MARK
from scheduler.manifests.sources.read_record import RECORD_KEY, RECORD_MARK
from tests.support import make_node, make_pod
from tests.support.engine import HEADER, edited, manifest

NOW = 1_800_000_000
POOL = "example.com/pool=batch"


def format_time_ago(seconds):
    return datetime.fromtimestamp(NOW - seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def mark_stored(obj, age=600):
    return edited(obj, metadata={"resourceVersion": "1", "creationTimestamp": format_time_ago(age)})


def make_read_record(**fields):
    """By default the user could read everything."""
    text = json.dumps({"readAt": NOW, "hasReleases": True, "hasLeases": True} | fields)
    return mark_stored(
        manifest("v1", "ConfigMap", "read", labels={RECORD_MARK: "true"}, data={RECORD_KEY: text})
    )


def make_release(name="batch", *, profile=None, config=None, **settings):
    """It serves its own name, and elects on the Lease ops/berth-NAME."""
    document = HEADER | {"profiles": [{"schedulerName": name, **(profile or {})}]} | (config or {})
    data = {"config.yaml": json.dumps(document), **settings}
    return mark_stored(
        manifest("v1", "ConfigMap", name, namespace="ops", labels={RELEASE_MARK: name}, data=data)
    )


def make_lease(key, renewed=1, *, holder="replica-1", by_holder=None):
    """`renewed` is by the API server's clock, or None if that is not known."""
    namespace, name = key.split("/")
    spec = {"holderIdentity": holder, "leaseDurationSeconds": 15}
    spec["renewTime"] = format_time_ago(renewed if by_holder is None else by_holder)
    obj = mark_stored(manifest("coordination.k8s.io/v1", "Lease", name, namespace=namespace, spec=spec))
    if renewed is None:
        return obj
    written = {"time": format_time_ago(renewed), "fieldsV1": {"f:spec": {"f:renewTime": {}}}}
    return edited(obj, metadata={"managedFields": [written]})


def make_pooled_nodes():
    """Only the node in the pool fits a request of 8 CPUs."""
    key, value = POOL.split("=")
    taints = [{"key": key, "value": value, "effect": "NoSchedule"}]
    return [
        edited(make_node("big", cpu=16, labels={key: value}), spec={"taints": taints}),
        make_node("small"),
    ]


def make_pending_pod(scheduler, name="p", *, age=600, refused=None, **fields):
    """`refused` is how long ago a scheduler refused it."""
    condition = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "no"}
    status = refused and {"conditions": [condition | {"lastTransitionTime": format_time_ago(refused)}]}
    return mark_stored(make_pod(name, schedulerName=scheduler, status=status, **fields), age)


def make_running_pod(scheduler, since, **fields):
    status = {"phase": "Running", "startTime": format_time_ago(since)}
    return mark_stored(make_pod("old", schedulerName=scheduler, node="small", status=status, **fields), since)
