"""Running pods that a controller would replace, and the nodes that they fragment."""

from tests.support import make_node, make_pod
from tests.support.builders import make_owner_reference

GPU = "nvidia.com/gpu"
STORED = {"resourceVersion": "1"}


def make_owned_metadata(name, kind="ReplicaSet", version="apps/v1", **metadata):
    owner = make_owner_reference(kind, name, api_version=version)
    return {"ownerReferences": [owner], **STORED, **metadata}


def make_gpu_node(name, gpus=8, **fields):
    return make_node(name, cpu=64, resources={GPU: gpus}, **fields)


def make_replica(name, node, gpus, **pod):
    pod = {"metadata": make_owned_metadata(name), "labels": {"app": name}, **pod}
    return make_pod(name, node=node, requests={GPU: gpus}, **pod)


def make_pending_gpu_pod(name, gpus, **pod):
    return make_pod(name, requests={GPU: gpus}, **{"metadata": STORED, **pod})
