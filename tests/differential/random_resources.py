"""Random containers, in every form that bears on what a pod requests."""

from tests.differential.vocabulary import FPGA, GPU, POD_IMAGES
from tests.support import make_container

RUNTIME_CLASS = {
    "apiVersion": "node.k8s.io/v1",
    "kind": "RuntimeClass",
    "metadata": {"name": "virtual"},
    "handler": "virtual",
    "overhead": {"podFixed": {"cpu": "130m", "memory": "120Mi"}},
}

# Each quantity, with a whole number of millicores or MiB that covers it.
_CPU = {"0": 0, "1m": 1, "50m": 50, "0.1": 100, "250m": 250, "333m": 333, "0.5": 500, "1": 1000}
_MEMORY = {"0": 0, "1500m": 1, "64Mi": 64, "129e6": 124, "300M": 287, "0.5Gi": 512, "1G": 954, "2Gi": 2048}


def resources(rng, *, greed):
    """Spec fields. `greed` is the chance of each request that few nodes, or none, can meet."""
    containers = [_container(rng, f"main-{i}", greed) for i in range(rng.choice([1, 1, 1, 2, 3]))]
    inits = [
        _container(rng, f"init-{i}", greed) | rng.fields(restartPolicy=(0.5, "Always"))
        for i in range(rng.choice([0, 0, 0, 0, 1, 2, 3]))
    ]
    for number in (80, 443):
        if rng.chance(0.15):
            rng.choice(containers + inits).setdefault("ports", []).append(_port(rng, number))
    spec = {"containers": containers, "initContainers": inits}
    if rng.chance(0.12):
        spec["resources"] = _pod_level(rng, containers + inits)
    elif rng.chance(greed * 2):
        name, amounts = rng.choice([("cpu", ["3", "7", "15", "40"]), ("memory", ["7Gi", "30Gi", "200Gi"])])
        rng.choice(containers + inits)["resources"]["requests"][name] = rng.choice(amounts)
    return spec | rng.fields(runtimeClassName=(0.12, RUNTIME_CLASS["metadata"]["name"]))


def resize_status(rng, spec):
    """The status of a running pod whose containers hold other amounts than its spec asks for."""

    def amounts():
        return rng.labels({"cpu": list(_CPU), "memory": list(_MEMORY)}, 0.8)

    def statuses(containers):
        return [
            {"name": each["name"], "image": each["image"], "ready": True, "restartCount": 0}
            | rng.fields(resources=(0.8, {"requests": amounts()}), allocatedResources=(0.6, amounts()))
            for each in containers
        ]

    pending = {
        "type": "PodResizePending",
        "status": "True",
        "reason": rng.choice(["Infeasible", "Deferred"]),
    }
    return {
        "phase": "Running",
        "containerStatuses": statuses(spec["containers"]),
        "initContainerStatuses": statuses(spec["initContainers"]),
        **rng.fields(conditions=(0.6, [pending])),
    }


def _container(rng, name, greed):
    requests = rng.labels({"cpu": list(_CPU), "memory": list(_MEMORY)}, 0.75)
    if requests:  # huge pages need one of the two
        requests |= rng.labels({"hugepages-2Mi": ["0", "64Mi", "512Mi"]}, greed / 2)
    requests |= rng.labels({"ephemeral-storage": ["1Gi", "5G", "30Gi"]}, greed * 2)
    requests |= rng.labels({GPU: ["0", "1", "1", "2"]}, greed) | rng.labels({FPGA: ["1"]}, greed / 3)
    return make_container(name, requests=requests, image=rng.choice(POD_IMAGES))


def _port(rng, number):
    return {"containerPort": number} | rng.fields(
        hostPort=(0.9, number),
        protocol=(0.4, rng.choice(["TCP", "UDP", "SCTP"])),
        hostIP=(0.5, rng.choice(["0.0.0.0", "192.0.2.1", "192.0.2.2", "::"])),
    )


def _pod_level(rng, containers):
    """The API server wants these to cover the containers' requests."""

    def total(name, sizes):
        return sum(sizes[each["resources"]["requests"].get(name, "0")] for each in containers)

    requests = rng.fields(
        cpu=(0.75, f"{total('cpu', _CPU) + rng.choice([0, 70, 900])}m"),
        memory=(0.75, f"{total('memory', _MEMORY) + rng.choice([0, 100, 1500])}Mi"),
    )
    if requests and rng.chance(0.15) and not any(each["resources"]["limits"] for each in containers):
        return {"requests": requests | {"hugepages-2Mi": "128Mi"}, "limits": {"hugepages-2Mi": "128Mi"}}
    return {"requests": requests}
