"""Terse manifests, as plain dicts. They need no cluster, and an API server accepts them."""

import uuid


def make_container(name="main", *, cpu=None, memory=None, requests=None, image="pause:3.10", **fields):
    amounts = {"cpu": cpu, "memory": memory, **(requests or {})}
    amounts = {resource: str(amount) for resource, amount in amounts.items() if amount is not None}
    # The API server insists on an equal limit for what cannot be overcommitted.
    limits = {key: amount for key, amount in amounts.items() if "/" in key or key.startswith("hugepages-")}
    return {"name": name, "image": image, "resources": {"requests": amounts, "limits": limits}, **fields}


def make_pod(
    name,
    *,
    cpu=None,
    memory=None,
    requests=None,
    namespace="default",
    labels=None,
    node=None,
    metadata=None,
    status=None,
    **spec,
):
    """A pod for Berth, with a fresh UID. `node` binds it; other keywords are fields of its spec."""
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "name": name,
            "namespace": namespace,
            "uid": str(uuid.uuid4()),
            "labels": dict(labels or {}),
            **(metadata or {}),
        },
        "spec": {
            "schedulerName": "berth",
            "containers": [make_container(cpu=cpu, memory=memory, requests=requests)],
            **({"nodeName": node} if node else {}),
            **spec,
        },
        **({"status": status} if status else {}),
    }


def make_deployment(name, replicas, *, namespace="default", **pod):
    """A Deployment of pods labelled app=NAME. Other keywords are `make_pod`'s."""
    template = make_pod(name, **pod)
    labels = {"app": name, **template["metadata"]["labels"]}
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": name, "namespace": namespace},
        "spec": {
            "replicas": replicas,
            "selector": {"matchLabels": {"app": name}},
            "template": {"metadata": {"labels": labels}, "spec": template["spec"]},
        },
    }


def make_priority_class(name, value, **fields):
    return {
        "apiVersion": "scheduling.k8s.io/v1",
        "kind": "PriorityClass",
        "metadata": {"name": name},
        "value": value,
        **fields,
    }


def make_owner_reference(kind, name, *, api_version="apps/v1", uid=None):
    """A controller reference. Its UID defaults to `name`."""
    return {"apiVersion": api_version, "kind": kind, "name": name, "uid": uid or name, "controller": True}
