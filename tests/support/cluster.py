"""A test's view of a control plane: put objects in, wait for verdicts, and empty it afterwards."""

import contextlib
from functools import partial

from scheduler.sandbox.api import concurrently, identify
from scheduler.sandbox.errors import ApiError
from scheduler.sandbox.manifests import load_one
from tests.support.waiting import wait_for

# What `reset` removes. Add a kind here when a test starts to make it.
_KINDS = (
    "admissionregistration.k8s.io/v1/ValidatingAdmissionPolicyBinding",
    "admissionregistration.k8s.io/v1/ValidatingAdmissionPolicy",
    "apps/v1/Deployment",
    "apps/v1/ReplicaSet",
    "apps/v1/StatefulSet",
    "apps/v1/DaemonSet",
    "apps/v1/ControllerRevision",
    "batch/v1/Job",
    "ReplicationController",
    "Pod",
    "Node",
    "Service",
    "ConfigMap",
    "Secret",
    "ServiceAccount",
    "PersistentVolumeClaim",
    "PersistentVolume",
    "storage.k8s.io/v1/StorageClass",
    "storage.k8s.io/v1/CSINode",
    "storage.k8s.io/v1/CSIDriver",
    "storage.k8s.io/v1/CSIStorageCapacity",
    "storage.k8s.io/v1/VolumeAttachment",
    "policy/v1/PodDisruptionBudget",
    "scheduling.k8s.io/v1/PriorityClass",
    "node.k8s.io/v1/RuntimeClass",
    "coordination.k8s.io/v1/Lease",
    "rbac.authorization.k8s.io/v1/RoleBinding",
    "rbac.authorization.k8s.io/v1/Role",
    "rbac.authorization.k8s.io/v1/ClusterRoleBinding",
    "rbac.authorization.k8s.io/v1/ClusterRole",
    "resource.k8s.io/v1/ResourceClaim",
    "resource.k8s.io/v1/ResourceClaimTemplate",
    "resource.k8s.io/v1/ResourceSlice",
    "resource.k8s.io/v1/DeviceClass",
    "resource.k8s.io/v1alpha3/DeviceTaintRule",
    "Event",
    "Namespace",
)
_SYSTEM_NAMESPACES = ("default", "kube-system", "kube-public", "kube-node-lease")


class Cluster:
    def __init__(self, plane):
        self.plane = plane
        self.api = plane.api
        self.kubectl = plane.kubectl
        self._kinds, self._built_in = [], set()
        for kind in _KINDS:
            # Not every control plane serves the kinds for devices.
            with _unless_gone():
                self._built_in |= {obj["metadata"]["uid"] for obj in self.api.list(kind)}
                self._kinds.append(kind)

    def create(self, *objects):
        """Create the objects in order, with their status and deletionTimestamp. Returns them as stored."""
        return [wait_for(partial(self._load, obj), "admission to know the PriorityClass") for obj in objects]

    def _load(self, obj):
        """None while the API server's admission cache has yet to show a new PriorityClass."""
        try:
            return load_one(self.api, obj)
        except ApiError as error:
            if "no PriorityClass with name" not in str(error):
                raise
            return None

    def pod(self, name, namespace="default"):
        return self.api.get("Pod", name, namespace)

    def node_of(self, name, namespace="default"):
        return self.pod(name, namespace)["spec"].get("nodeName")

    def condition(self, name, namespace="default", kind="PodScheduled"):
        conditions = self.pod(name, namespace)["status"].get("conditions", ())
        return next((condition for condition in conditions if condition["type"] == kind), None)

    def events(self, name, namespace="default"):
        """The events.k8s.io Events about one object."""
        events = self.api.list("events.k8s.io/v1/Event", namespace)
        return [event for event in events if event["regarding"].get("name") == name]

    def wait_event(self, name, text):
        """Events last, where a condition's message may be replaced before a test has seen it."""
        wait_for(
            lambda: any(text in each.get("note", "") for each in self.events(name)), f"{text!r} on {name}"
        )

    def wait_bound(self, name, namespace="default"):
        """The pod's node, once it has one."""
        try:
            return wait_for(lambda: self.node_of(name, namespace), f"pod {name} to be bound")
        except AssertionError as error:
            error.add_note(f"PodScheduled: {self.condition(name, namespace)}")
            raise

    def wait_pending(self, name, namespace="default"):
        """The message of the pod's PodScheduled condition, once it has been refused."""

        def verdict():
            # To prove that its watch has caught up, Berth can first write the condition with no message.
            found = self.condition(name, namespace)
            return found if found and (found["status"] == "True" or "message" in found) else None

        condition = wait_for(verdict, f"a verdict on pod {name}")
        assert condition["status"] == "False", f"pod {name} was bound to {self.node_of(name, namespace)}"
        return condition["message"]

    def reset(self):
        """Remove what tests made. Stop schedulers and controllers first, or they will make more."""
        for kind in self._kinds:
            if made := [obj for obj in self.api.list(kind) if self._is_made(obj)]:
                concurrently(self._remove, made)

    def _is_made(self, obj):
        metadata = obj["metadata"]
        # The API server makes these in its own time, perhaps after the first look.
        late = (
            (obj["kind"] == "Namespace" and metadata["name"] in _SYSTEM_NAMESPACES)
            or (obj["kind"] == "Service" and metadata["name"] == "kubernetes")
            or "apiserver.kubernetes.io/identity" in metadata.get("labels", {})
        )
        return metadata["uid"] not in self._built_in and not late

    def _remove(self, obj):
        with _unless_gone():
            if obj["metadata"].get("finalizers"):
                self.api.patch(*identify(obj), body={"metadata": {"finalizers": None}})
            deleted = self.api.delete(*identify(obj))
            if obj["kind"] == "Namespace":  # no namespace controller runs to finish this
                self.api.replace(deleted | {"spec": {"finalizers": []}}, "finalize")


@contextlib.contextmanager
def _unless_gone():
    try:
        yield
    except ApiError as error:
        if error.code != 404:
            raise
