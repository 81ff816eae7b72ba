"""Nodes with devices, and pods that hold or want them."""

from tests.support import make_pod
from tests.support.device_cluster import gpu_nodes
from tests.support.devices import DRIVER, claiming, make_device_class, make_resource_claim

MEMORY = f"device.capacity['{DRIVER}'].memory.compareTo(quantity('40Gi')) >= 0"
PREEMPTING = """\
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles: [{pluginConfig: [{name: DefaultPreemption, args: {preemptForDevices: true}}]}]
"""


def make_gpu_cluster(*counts):
    return [make_device_class(), *gpu_nodes(*counts)]


def make_claiming_pod(name, claim=None, **pod):
    return make_pod(name, resourceClaims=claiming(claim or name), **pod)


def make_claim_and_pod(name, *requests, **pod):
    """A claim, and a pod of the same name that waits for it."""
    return [make_resource_claim(name, *requests), make_claiming_pod(name, **pod)]


def make_allocated_claim_and_pod(name, node, device="gpu-0", **pod):
    """An allocated claim and its bound pod, as written by someone who does not know the pod's UID."""
    here = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
    results = [{"request": "r0", "driver": DRIVER, "pool": node, "device": device}]
    status = {
        "allocation": {"devices": {"results": results}, "nodeSelector": {"nodeSelectorTerms": [here]}},
        "reservedFor": [{"resource": "pods", "name": name, "uid": "unknown"}],
    }
    return [make_resource_claim(name) | {"status": status}, make_claiming_pod(name, node=node, **pod)]


def get_pod_devices(result):
    """From simulate's JSON: each pod's devices as "pool/device"."""
    pods = result.json["pods"]
    return {pod["name"]: [f"{each['pool']}/{each['device']}" for each in pod["devices"]] for pod in pods}
