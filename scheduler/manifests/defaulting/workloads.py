"""Creates the pods and claims that Kubernetes' workload controllers would."""

import hashlib
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import count
from typing import Any

import msgspec
from msgspec.structs import replace

from scheduler.config.errors import ConfigError
from scheduler.manifests.defaulting.admission import Admission
from scheduler.manifests.kinds import (
    DAEMON_SET,
    DEPLOYMENT,
    JOB,
)
from scheduler.manifests.manifest import Body, get_nested
from scheduler.model.kind import Resource
from scheduler.model.kinds import (
    POD,
    REPLICATION_CONTROLLER,
    STATEFUL_SET,
)
from scheduler.model.node import NodeInfo
from scheduler.model.owners import TEMPLATE_HASH
from scheduler.model.pod import PodInfo, parse_pod
from scheduler.model.selectors import (
    WireLabelSelector,
    label_selector,
)
from scheduler.model.taints import BLOCKING, untolerated
from scheduler.model.workloads import Controller
from scheduler.plugins.storage.kinds import CLAIM
from scheduler.plugins.storage.objects import Claim

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_DAEMON_TOLERATIONS = {
    "NoExecute": ("not-ready", "unreachable"),
    "NoSchedule": ("disk-pressure", "memory-pressure", "pid-pressure", "unschedulable"),
}

Replica = tuple[PodInfo, list[Claim]]


def pin_to_node(spec: Body, node: str) -> None:
    field = {"key": "metadata.name", "operator": "In", "values": [node]}
    spec["affinity"] = spec.get("affinity") or {}
    spec["affinity"].setdefault("nodeAffinity", {})[_REQUIRED] = {
        "nodeSelectorTerms": [{"matchFields": [field]}]
    }


def make_ephemeral_claims(pod: Body, uid: str, admission: Admission) -> list[Claim]:
    meta = pod["metadata"]
    return [
        replace(
            _make_claim(template, f"{meta['name']}-{volume.get('name')}", meta, admission), controller_uid=uid
        )
        for volume in pod["spec"].get("volumes", ())
        if (template := get_nested(volume, "ephemeral", "volumeClaimTemplate"))
    ]


def _make_claim(template: Body, name: str, owner: Body, admission: Admission) -> Claim:
    metadata = template.get("metadata", {}) | {"name": name, "namespace": owner["namespace"]}
    metadata["uid"] = f"{owner['namespace']}/{name}"
    body = {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata}
    body["spec"] = dict(template.get("spec", {}))
    admission.admit_claim(body, f"claim {name}: spec")
    claim = CLAIM.parse(body)
    assert isinstance(claim, Claim)
    return claim


class Workload:
    """A pod factory for a validated body. A Pod is its own template. Raises ConfigError."""

    def __init__(self, kind: Resource, body: Body, admission: Admission) -> None:
        self.kind = kind
        self._body = body
        self._spec = body["spec"]
        self._admission = admission
        self.name: str = body["metadata"]["name"]
        self.namespace: str = body["metadata"]["namespace"]
        self.paused = kind is DEPLOYMENT and bool(self._spec.get("paused"))
        self.suspended = kind is JOB and bool(self._spec.get("suspend"))
        self._stored = self.kind is POD and "resourceVersion" in body["metadata"]
        # A gang that goes by its controller goes by this too. A Deployment's pods belong to a ReplicaSet.
        self._owner_uid: str = "" if kind is DEPLOYMENT else body["metadata"].get("uid", "")
        template = body if self.kind is POD else self._spec["template"]
        self._template: Body = {
            "metadata": dict(template.get("metadata", {})),
            "spec": dict(template["spec"]),
        }
        if self.kind is POD:
            # It says where the pod is, and not where its copies must go.
            self._template["spec"].pop("nodeName", None)
        self._digest = hashlib.sha256(msgspec.json.encode(template, order="sorted")).hexdigest()[:10]
        if self.kind not in (POD, JOB, REPLICATION_CONTROLLER) and "selector" in self._spec:
            selector = label_selector(msgspec.convert(self._spec["selector"], WireLabelSelector))
            if not selector.matches(self._template["metadata"].get("labels", {})):
                raise ConfigError("spec.selector", "does not match spec.template.metadata.labels")

    def adopt_revision(self, sibling: PodInfo) -> None:
        """Give new pods the revision and controller of the existing pod `sibling`."""
        self._owner_uid = sibling.controller_uid
        self._digest = sibling.labels.get(TEMPLATE_HASH, self._digest)

    def get_desired_count(self, existing: int = 0) -> int:
        """Return how many pods run at once. A DaemonSet's count depends on the nodes."""
        spec = self._spec
        if self.kind is not JOB:
            # Under an autoscaler the manifest has no count, and applying it leaves the count alone.
            return int(spec.get("replicas", existing or 1))
        status = self._body.get("status", {})
        ended = any(
            each.get("type") in ("Complete", "Failed") and each.get("status") == "True"
            for each in status.get("conditions", ())
        )
        parallelism = spec.get("parallelism", 1)
        left = spec.get("completions", parallelism) - status.get("succeeded", 0)
        return 0 if ended or self.suspended else int(max(min(parallelism, left), 0))

    def make_replica_set(self) -> Controller | None:
        """Return the ReplicaSet that a Deployment would own. Default spreading reads its selector."""
        if self.kind is not DEPLOYMENT:
            return None
        selector = dict(self._spec.get("selector", {}))
        selector["matchLabels"] = selector.get("matchLabels", {}) | {TEMPLATE_HASH: self._digest}
        key = f"apps/v1/ReplicaSet/{self.namespace}/{self.name}-{self._digest}"
        return Controller(key, label_selector(msgspec.convert(selector, WireLabelSelector)))

    def generate_replicas(self) -> Iterator[Replica]:
        """Yield pods named NAME-0, NAME-1 and so on, indefinitely."""
        start = get_nested(self._spec, "ordinals", "start") or 0
        first, claims = self._make_replica(f"{self.name}-{start}", start)
        yield first, claims
        nodes_by_reasons = (
            not claims and self.kind is not STATEFUL_SET and self._spec.get("completionMode") != "Indexed"
        )
        for index in count(start + 1):
            name = f"{self.name}-{index}"
            yield (
                (replace(first, name=name, uid=self._make_uid(name)), [])
                if nodes_by_reasons
                else self._make_replica(name, index)
            )

    def generate_daemon_pods(self, nodes: Iterable[NodeInfo]) -> Iterator[Replica]:
        """Yield one pod for each node that the template selects and tolerates."""
        for node in nodes:
            if self.selects_node(node) and not untolerated(
                node.taints, self._sample_pod.tolerations, BLOCKING
            ):
                yield self._make_replica(f"{self.name}-{node.name}", 0, node.name)

    def selects_node(self, node: NodeInfo) -> bool:
        rule = self._sample_pod.node_rule
        return (
            self._sample_pod.node_name in ("", node.name)
            and rule.selector.matches(node.labels)
            and (rule.terms is None or any(term.matches(node.name, node.labels) for term in rule.terms))
        )

    @cached_property
    def _sample_pod(self) -> PodInfo:
        return parse_pod(self._make_pod_body(self.name, 0))

    def _make_uid(self, name: str) -> str:
        return f"{self.kind.name}/{self.namespace}/{self.name}/{name}"

    def _make_replica(self, name: str, index: int, node: str = "") -> Replica:
        pod = self._make_pod_body(name, index)
        meta = pod["metadata"]
        spec = pod["spec"]
        if node:
            pin_to_node(spec, node)
        claims: list[Claim] = []
        for template in self._spec.get("volumeClaimTemplates", ()):
            volume = get_nested(template, "metadata", "name")
            if not volume:
                raise ConfigError(
                    f"spec.volumeClaimTemplates[{len(claims)}]", "needs the field metadata.name"
                )
            claims.append(_make_claim(template, f"{volume}-{name}", meta, self._admission))
            spec["volumes"] = [each for each in spec.get("volumes", ()) if each.get("name") != volume]
            spec["volumes"].append({"name": volume, "persistentVolumeClaim": {"claimName": claims[-1].name}})
        path = "spec" if self.kind is POD else "spec.template.spec"
        self._admission.admit_pod(pod, stored=self._stored, path=path)
        return parse_pod(pod), claims + make_ephemeral_claims(pod, meta["uid"], self._admission)

    def _make_pod_body(self, name: str, index: int) -> Body:
        pod: Body = msgspec.json.decode(msgspec.json.encode(self._template))
        meta = pod["metadata"]
        spec = pod["spec"]
        meta |= {
            "name": name,
            "namespace": self.namespace,
            "uid": self._make_uid(name),
            "deletionTimestamp": None,
        }
        if self.kind is POD:
            return pod
        owner: dict[str, Any] = {
            "apiVersion": self.kind.api_version,
            "kind": self.kind.name,
            "name": self.name,
        }
        labels = meta.setdefault("labels", {})
        if self.kind is DEPLOYMENT:
            owner |= {"kind": "ReplicaSet", "name": f"{self.name}-{self._digest}"}
            labels[TEMPLATE_HASH] = self._digest
        elif self.kind is STATEFUL_SET:
            labels["controller-revision-hash"] = f"{self.name}-{self._digest}"
            labels |= {"statefulset.kubernetes.io/pod-name": name, "apps.kubernetes.io/pod-index": str(index)}
        elif self.kind is JOB:
            for prefix in ("", "batch.kubernetes.io/"):
                labels |= {f"{prefix}job-name": self.name, f"{prefix}controller-uid": self._digest}
            if self._spec.get("completionMode") == "Indexed":
                labels["batch.kubernetes.io/job-completion-index"] = str(index)
        elif self.kind is DAEMON_SET:
            labels["controller-revision-hash"] = self._digest
            taints = [(key, effect) for effect, keys in _DAEMON_TOLERATIONS.items() for key in keys]
            if spec.get("hostNetwork"):
                taints.append(("network-unavailable", "NoSchedule"))
            spec.setdefault("tolerations", []).extend(
                {"key": f"node.kubernetes.io/{key}", "operator": "Exists", "effect": effect}
                for key, effect in taints
            )
        meta["ownerReferences"] = [owner | {"controller": True, "uid": self._owner_uid}]
        return pod
