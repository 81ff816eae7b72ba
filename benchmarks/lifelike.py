"""Pods and nodes as large as real ones: a running pod is 12 KB of JSON, and a node has 50 images."""

import uuid

from benchmarks import workloads
from benchmarks.workloads import BACKGROUND, MEASURED
from scheduler.sandbox.api import identify
from scheduler.sandbox.pod_status import lifelike_steps
from tests.support import etcd

_APPS = 200
_IMAGES_PER_NODE = 50
_SETTINGS = ("LOG_LEVEL", "LOG_FORMAT", "DATABASE_URL", "CACHE_URL", "QUEUE_URL", "TRACING_URL", "FEATURES")
_SETTINGS += ("REGION", "MAX_CONNECTIONS", "TIMEOUT_SECONDS", "RUNTIME_OPTIONS", "PUBLIC_URL")
_FIELDS = {"POD_NAME": "metadata.name", "POD_NAMESPACE": "metadata.namespace", "POD_IP": "status.podIP"}


def node_name(i):
    return f"node-{i:05}"


def cluster(node_count):
    yield from workloads.cluster(0)
    for i in range(node_count):
        node = workloads.node(i)
        node["metadata"]["name"] = node["metadata"]["labels"][workloads.HOST] = node_name(i)
        # No two nodes have the same images, and most pods find theirs on some nodes only.
        numbers = {(i + k * (1 + i // 499)) % 499 for k in range(_IMAGES_PER_NODE)}
        node["status"]["images"] = [workloads.image(100 + number) for number in sorted(numbers, reverse=True)]
        yield node


def _traits(i):
    """What tells one pod from another. Each is of the same length for every pod."""
    app = 100 + i % _APPS
    return {
        "app": f"service-{app}",
        "owner": str(uuid.UUID(int=app)),
        "image": f"image-{app}:",
        "cpu": f"{app}m",
        "token": f"kube-api-access-{i:05x}",
    }


def _container(name, image, cpu, port, token, settings):
    probe = {"httpGet": {"path": "/healthz", "port": port}, "initialDelaySeconds": 5}
    env = [{"name": key, "value": f"https://{key.lower()}.internal.example.com"} for key in settings]
    env += ({"name": key, "valueFrom": {"fieldRef": {"fieldPath": path}}} for key, path in _FIELDS.items())
    account = "/var/run/secrets/kubernetes.io/serviceaccount"
    return {
        "name": name,
        "image": f"registry.example.com/team/{image}1.0",
        "args": [f"--port={port}", "--config=/etc/config/settings.yaml"],
        "ports": [{"name": name, "containerPort": port}],
        "env": env,
        "resources": {"requests": {"cpu": cpu, "memory": "256Mi"}, "limits": {"memory": "512Mi"}},
        "readinessProbe": probe,
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
        "volumeMounts": [
            {"name": "config", "mountPath": "/etc/config"},
            {"name": token, "mountPath": account, "readOnly": True},
        ],
    }


def pod(i, name, namespace=MEASURED, node=None):
    """Its ReplicaSet does not exist, so there is no default spreading: kube-scheduler's cheapest case."""
    app, owner, image, cpu, token = _traits(i).values()
    controller = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": f"{app}-6d4cf56db6", "uid": owner}
    namespace_file = {"path": "namespace", "fieldRef": {"fieldPath": "metadata.namespace"}}
    sources = [
        {"serviceAccountToken": {"expirationSeconds": 3607, "path": "token"}},
        {"configMap": {"name": "kube-root-ca.crt", "items": [{"key": "ca.crt", "path": "ca.crt"}]}},
        {"downwardAPI": {"items": [namespace_file]}},
    ]
    metadata = {
        "name": name,
        "namespace": namespace,
        "labels": {"app": app, "app.kubernetes.io/version": "1.0", "pod-template-hash": "6d4cf56db6"},
        "annotations": {"prometheus.io/scrape": "true", "prometheus.io/port": "8080"},
        "ownerReferences": [controller | {"controller": True, "blockOwnerDeletion": True}],
    }
    spec = {
        "schedulerName": "berth",
        "serviceAccountName": "default",
        "containers": [
            _container("app", image, cpu, 8080, token, _SETTINGS),
            _container("proxy", "image-598:", "50m", 15001, token, _SETTINGS[:2]),
        ],
        "volumes": [
            {"name": "config", "configMap": {"name": app}},
            {"name": token, "projected": {"sources": sources}},
        ],
    }
    spec |= {"nodeName": node} if node else {}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def pending(count):
    return (pod(i, f"pod-{i}") for i in range(count))


def starting(count, node_count):
    """They are bound, and wait for their kubelets."""
    return (pod(i, f"pod-{i}", node=node_name(i % node_count)) for i in range(count))


class Running:
    """One pod is started through the API server, and then copied in etcd. That saves several minutes."""

    # No other text in the pod contains this number's traits.
    _NUMBER = 0xFFFFF

    def __init__(self, node_count, per_node):
        self._node_count, self._count = node_count, node_count * per_node

    def template(self):
        name = f"running-{self._count:06}"
        yield pod(self._NUMBER, name, BACKGROUND, node_name(self._node_count))

    def copy(self, plane):
        [template] = plane.api.list("Pod", BACKGROUND)
        for status in lifelike_steps(template):
            plane.api.patch(
                *identify(template), body={"status": status}, subresource="status", strategic=True
            )
        etcd.multiply(plane, template, (self._edit(template, i) for i in range(self._count)))

    def _edit(self, template, i):
        return dict(zip(_traits(self._NUMBER).values(), _traits(i).values(), strict=True)) | {
            template["metadata"]["name"]: f"running-{i:06}",
            template["metadata"]["uid"]: str(uuid.UUID(int=2**64 + i)),
            template["spec"]["nodeName"]: node_name((i + i // self._node_count) % self._node_count),
        }
