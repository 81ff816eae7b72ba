"""Nodes with GPUs, published as a driver for Dynamic Resource Allocation would."""

from scheduler.sandbox.api import Api, Object
from scheduler.sandbox.errors import ApiError, SandboxError
from scheduler.sandbox.manifests import make_linux_node

CLASS = "gpu"
_API = "resource.k8s.io/v1"
_DRIVER = "gpu.example.com"
# Each GPU's model and memory. They differ, so that a selector has something to choose.
_GPUS = (("small", "24Gi"), ("small", "24Gi"), ("large", "80Gi"), ("large", "80Gi"))


def offer(api: Api, nodes: int) -> None:
    selectors = [{"cel": {"expression": f"device.driver == '{_DRIVER}'"}}]
    try:
        api.create(_object("DeviceClass", CLASS, {"selectors": selectors}))
    except ApiError as error:
        if error.code != 404:
            raise
        raise SandboxError(f"--gpu-nodes needs {_API}, which Kubernetes serves from 1.34 on") from None
    names = [f"gpu-node-{i + 1}" for i in range(nodes)]
    api.create_all(
        make_linux_node(name, zone=f"zone-{'abc'[i % 3]}", cpu=32, memory="128Gi")
        for i, name in enumerate(names)
    )
    api.create_all(map(_slice, names))


def _slice(node: str) -> Object:
    devices = [
        {
            "name": f"gpu-{i}",
            "attributes": {"model": {"string": model}, "index": {"int": i}},
            "capacity": {"memory": {"value": memory}},
        }
        for i, (model, memory) in enumerate(_GPUS)
    ]
    pool = {"name": node, "generation": 1, "resourceSliceCount": 1}
    spec = {"driver": _DRIVER, "nodeName": node, "pool": pool, "devices": devices}
    return _object("ResourceSlice", f"{node}-{_DRIVER}", spec)


def _object(kind: str, name: str, spec: Object) -> Object:
    return {"apiVersion": _API, "kind": kind, "metadata": {"name": name}, "spec": spec}
