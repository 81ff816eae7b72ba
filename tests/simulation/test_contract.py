"""The simulated API server and the real one get the same requests, and must give the same replies.

A reply is reduced to its status code, the Status's reason, and the fields that Berth or the checker reads.
"""

import json
from urllib.parse import urlencode

import pytest
import urllib3

from scheduler.kube.client import JSON, MERGE_PATCH, STRATEGIC_PATCH
from scheduler.sandbox.control_plane import ControlPlane
from scheduler.simulation.api_server.messages import Request
from scheduler.simulation.api_server.patches import JSON_PATCH
from scheduler.simulation.api_server.registry import Registry
from scheduler.simulation.api_server.server import ApiServer
from scheduler.simulation.clock import VirtualClock
from tests.support import make_node, make_pod, wait_for
from tests.support.builders import make_priority_class

OTHER_UID = "11111111-1111-1111-1111-111111111111"
UNFINISHED = "status.phase!=Succeeded,status.phase!=Failed"
NOT_SCHEDULED = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "full"}
_METADATA_FIELDS = ("name", "annotations", "deletionGracePeriodSeconds", "remainingItemCount")
_SPEC_FIELDS = ("nodeName", "priority", "taints", "unschedulable", "holderIdentity")


class SimulatedServer:
    def __init__(self):
        self._clock = VirtualClock()
        self._registry = Registry(self._clock)
        self._server = ApiServer(self._registry)

    def send_request(self, method, path, query, body, content_type):
        """Return the status code and the lines of the body."""
        response = self._server.handle_request(Request(method, path, query, body, content_type))
        if response.watch is None:
            return response.status, [response.encode_body()]
        lines = []
        response.watch.start(lines.append)
        self._clock.advance(int(query["timeoutSeconds"]))
        return response.status, lines[:-1]

    def compact_history(self):
        self._registry.store.compact_history()


class RealServer:
    def __init__(self, plane):
        self._plane = plane
        self._pool = urllib3.PoolManager(ca_certs=str(plane.credentials.ca_file), retries=False)

    def send_request(self, method, path, query, body, content_type):
        headers = {"Authorization": f"Bearer {self._plane.credentials.token}", "Content-Type": content_type}
        url = f"{self._plane.server}{path}?{urlencode(query)}"
        response = self._pool.request(method, url, body=body or None, headers=headers, timeout=60)
        return response.status, response.data.splitlines() if "watch" in query else [response.data]

    def compact_history(self):
        """In etcd, and in the watch cache, which a restart empties."""
        revision = self._plane.api.list_with_version("Namespace")[1]
        url = f"{self._plane.etcd.url}/v3/kv/compaction"
        assert urllib3.request("POST", url, json={"revision": revision, "physical": True}).status == 200
        self._plane.restart_api_server()
        self._pool.clear()


class Recorder:
    """Sends a scenario's requests in a namespace of its own, and keeps the comparable part of each reply."""

    def __init__(self, server, namespace):
        self.server = server
        self.namespace = namespace
        self.pods_path = f"/api/v1/namespaces/{namespace}/pods"
        self.transcript = []
        # The servers' resourceVersions differ, so each is replaced by the order of its first appearance.
        self._version_indexes = {}
        manifest = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}}
        self.send("POST", "/api/v1/namespaces", manifest)

    def send(self, method, path, body=None, content_type=JSON, **query):
        data = b"" if body is None else json.dumps(body).encode()
        status, lines = self.server.send_request(method, path, query, data, content_type)
        replies = [json.loads(line) for line in lines]
        self.transcript.append((method, path, status, [self._reduce_reply(reply) for reply in replies]))
        return replies if "watch" in query else replies[0]

    def create_pod(self, name, **fields):
        return self.send("POST", self.pods_path, make_pod(name, namespace=self.namespace, **fields))

    def get_pod(self, name):
        return self.send("GET", f"{self.pods_path}/{name}")

    def bind_pod(self, name, node="node", **metadata):
        target = {"kind": "Node", "name": node}
        binding = {
            "apiVersion": "v1",
            "kind": "Binding",
            "metadata": {"name": name, **metadata},
            "target": target,
        }
        self.send("POST", f"{self.pods_path}/{name}/binding", binding)

    def patch_status(self, name, status, **metadata):
        patch = {"metadata": metadata, "status": status}
        return self.send("PATCH", f"{self.pods_path}/{name}/status", patch, STRATEGIC_PATCH)

    def delete_pod(self, name, **options):
        self.send("DELETE", f"{self.pods_path}/{name}", options)

    def evict_pod(self, name, **options):
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
        self.send("POST", f"{self.pods_path}/{name}/eviction", eviction | {"deleteOptions": options})

    def watch_pods(self, version, **query):
        return self.send(
            "GET", self.pods_path, watch="true", resourceVersion=version, timeoutSeconds="1", **query
        )

    def _reduce_reply(self, reply):
        if "object" in reply:
            return reply["type"], self._reduce_reply(reply["object"])
        if reply.get("kind") == "Status":
            return reply["status"], reply.get("code"), reply.get("reason")
        metadata, spec, status = reply["metadata"], reply.get("spec", {}), reply.get("status", {})
        reduced = {name: metadata.get(name) for name in _METADATA_FIELDS}
        if "items" in reply:
            items = [self._reduce_reply(item) for item in reply["items"]]
            return reduced | {"items": items, "continues": "continue" in metadata}
        conditions = [[c.get(name) for name in NOT_SCHEDULED] for c in status.get("conditions", ())]
        return reduced | {
            "version": self._version_indexes.setdefault(
                metadata["resourceVersion"], len(self._version_indexes)
            ),
            "spec": {name: spec.get(name) or None for name in _SPEC_FIELDS},
            "status": [status.get(name) or None for name in ("nominatedNodeName", "disruptionsAllowed")],
            "phase": status.get("phase") if "containers" in spec else None,
            "conditions": sorted(conditions, key=lambda condition: condition[0]),
        }


def get_preconditions(manifest):
    return {name: manifest["metadata"][name] for name in ("uid", "resourceVersion")}


def send_bindings(api):
    stale = get_preconditions(api.create_pod("pod"))
    current = get_preconditions(
        api.patch_status("pod", {"conditions": [NOT_SCHEDULED], "nominatedNodeName": "node"})
    )
    api.bind_pod("missing")
    api.bind_pod("pod", **stale)
    api.bind_pod("pod", **current | {"uid": OTHER_UID})
    api.get_pod("pod")
    api.bind_pod("pod", **current, annotations={"decision": "recorded"})
    bound = api.get_pod("pod")
    api.bind_pod("pod", **current)
    api.bind_pod("pod", "other-node", **get_preconditions(bound))
    api.patch_status("pod", {"nominatedNodeName": None}, uid=current["uid"])
    api.create_pod("gated", schedulingGates=[{"name": "example.com/gate"}])
    api.bind_pod("gated")


def send_status_patches(api):
    stale = get_preconditions(api.create_pod("pod"))
    current = get_preconditions(api.patch_status("pod", {"conditions": [NOT_SCHEDULED]}, **stale))
    api.patch_status("pod", {"nominatedNodeName": "node"}, **stale)
    api.patch_status("pod", {"conditions": [NOT_SCHEDULED]}, **current)
    api.patch_status("pod", {"nominatedNodeName": "node"}, **current)
    api.patch_status(
        "pod", {"conditions": [{"type": "DisruptionTarget", "status": "True"}]}, uid=stale["uid"]
    )
    api.patch_status("pod", {"conditions": [{"type": "PodScheduled", "message": "reworded"}]})
    api.patch_status("pod", {"nominatedNodeName": None}, uid=OTHER_UID)
    api.patch_status("pod", {"nominatedNodeName": None}, **stale | {"uid": OTHER_UID})
    api.patch_status("pod", {"nominatedNodeName": None})
    api.patch_status("missing", {"nominatedNodeName": None})
    api.send("PATCH", f"{api.pods_path}/pod", {"status": {"phase": "Running"}}, MERGE_PATCH)
    api.send("PATCH", f"{api.pods_path}/pod/status", {"spec": {"nodeName": "node"}}, MERGE_PATCH)


def send_creations(api):
    def create_prioritized_pod():
        is_created = "spec" in api.create_pod("high", priorityClassName="high")
        if not is_created:
            api.transcript.pop()
        return is_created

    api.create_pod("pod")
    api.create_pod("pod")
    api.create_pod("with-status", status={"phase": "Running"})
    api.create_pod("unknown-class", priorityClassName="missing")
    api.send("POST", "/apis/scheduling.k8s.io/v1/priorityclasses", make_priority_class("high", 1000))
    # The real server's admission plugin reads PriorityClasses from a cache.
    wait_for(create_prioritized_pod, "admission to know the PriorityClass")
    api.send("GET", "/api/v1/widgets")


def send_deletions(api):
    first = api.create_pod("pending")
    api.create_pod("graceful", node="node")
    api.create_pod("immediate", node="node", terminationGracePeriodSeconds=0)
    api.delete_pod("missing")
    api.delete_pod("graceful", preconditions={"uid": OTHER_UID})
    api.delete_pod("graceful", dryRun=["All"])
    api.get_pod("graceful")
    for name in ("pending", "graceful", "graceful", "immediate"):
        api.delete_pod(name)
        api.get_pod(name)
    api.bind_pod("graceful")
    api.delete_pod("graceful", gracePeriodSeconds=0)
    api.watch_pods(first["metadata"]["resourceVersion"])


def send_evictions(api):
    for name in ("first", "second", "unprotected"):
        api.create_pod(name, node="node", labels={} if name == "unprotected" else {"app": "web"})
        api.patch_status(name, {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]})
    budgets_path = f"/apis/policy/v1/namespaces/{api.namespace}/poddisruptionbudgets"
    budget = {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": "web"}}
    api.send(
        "POST",
        budgets_path,
        budget | {"spec": {"minAvailable": 1, "selector": {"matchLabels": {"app": "web"}}}},
    )
    status = {"observedGeneration": 1, "disruptionsAllowed": 1}
    api.send("PATCH", f"{budgets_path}/web/status", {"status": status}, MERGE_PATCH)
    api.evict_pod("missing")
    api.evict_pod("unprotected", preconditions={"uid": OTHER_UID})
    api.evict_pod("first", dryRun=["All"])
    api.get_pod("first")
    for name in ("first", "second", "unprotected"):
        api.evict_pod(name)
        api.get_pod(name)


def send_lease_updates(api):
    path = f"/apis/coordination.k8s.io/v1/namespaces/{api.namespace}/leases"
    lease = {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": "berth"}}
    api.send("GET", f"{path}/berth")
    created = api.send("POST", path, lease | {"spec": {"holderIdentity": "first"}})
    api.send("POST", path, lease | {"spec": {"holderIdentity": "second"}})
    api.send("PUT", f"{path}/berth", created)
    updated = api.send("PUT", f"{path}/berth", created | {"spec": {"holderIdentity": "second"}})
    api.send("PUT", f"{path}/berth", created | {"spec": {"holderIdentity": "third"}})
    updated["metadata"]["annotations"] = {"handed-over": "1/2"}
    api.send("PUT", f"{path}/berth", updated | {"spec": {"holderIdentity": ""}})
    api.send("GET", f"{path}/berth")


def send_node_patches(api):
    path, taint = "/api/v1/nodes/patched", {"key": "example.com/taint", "effect": "NoSchedule"}

    def patch_node(node, operation, *, guard="replace"):
        version = {
            "op": guard,
            "path": "/metadata/resourceVersion",
            "value": node["metadata"]["resourceVersion"],
        }
        return api.send("PATCH", path, [version, operation], JSON_PATCH)

    created = api.send("POST", "/api/v1/nodes", make_node("patched"))
    add_first = {"op": "add", "path": "/spec/taints", "value": [taint]}
    tainted = patch_node(created, add_first)
    remove_first = {"op": "remove", "path": "/spec/taints/0"}
    patch_node(created, remove_first)
    patch_node(created, remove_first, guard="test")
    patch_node(tainted, {"op": "remove", "path": "/spec/taints/1"})
    appended = patch_node(
        tainted, {"op": "add", "path": "/spec/taints/-", "value": taint | {"key": "second"}}
    )
    patch_node(appended, remove_first, guard="test")
    cordon = {"spec": {"unschedulable": True, "taints": None}}
    api.send("PATCH", path, cordon | {"metadata": get_preconditions(created)}, MERGE_PATCH)
    api.send("PATCH", path, cordon, MERGE_PATCH)
    api.send("GET", path)
    api.send("PATCH", "/api/v1/nodes/missing", [remove_first], JSON_PATCH)


def send_lists_and_watches(api):
    for name in ("c", "a", "d", "b", "e"):
        api.create_pod(name, node="node")
    first_page = api.send("GET", api.pods_path, limit="2")["metadata"]
    api.patch_status("c", {"phase": "Succeeded"})
    api.patch_status("b", {"phase": "Running"})
    api.delete_pod("d", gracePeriodSeconds=0)
    api.create_pod("f")
    api.send("GET", api.pods_path, limit="10", **{"continue": first_page["continue"]})
    api.send("GET", api.pods_path, limit="3", fieldSelector=UNFINISHED)
    api.watch_pods(first_page["resourceVersion"])
    api.watch_pods(first_page["resourceVersion"], fieldSelector=UNFINISHED)
    api.watch_pods(first_page["resourceVersion"], fieldSelector="status.phase=Succeeded")
    api.server.compact_history()
    api.watch_pods(first_page["resourceVersion"])
    api.send("GET", api.pods_path, limit="10", **{"continue": first_page["continue"]})
    api.watch_pods(api.send("GET", api.pods_path)["metadata"]["resourceVersion"])


@pytest.fixture(scope="module")
def plane():
    """One of its own, since a scenario compacts etcd and restarts the API server."""
    with ControlPlane() as plane:
        yield plane


@pytest.mark.parametrize(
    "scenario",
    [
        send_creations,
        send_bindings,
        send_status_patches,
        send_deletions,
        send_evictions,
        send_lease_updates,
        send_node_patches,
        send_lists_and_watches,
    ],
)
def test_simulated_server_replies_as_the_real_one(plane, scenario):
    namespace = scenario.__name__.replace("_", "-")
    simulated, real = Recorder(SimulatedServer(), namespace), Recorder(RealServer(plane), namespace)
    scenario(simulated)
    scenario(real)
    pairs = zip(simulated.transcript, real.transcript, strict=True)
    differences = [f"simulated {ours}\n     real {theirs}" for ours, theirs in pairs if ours != theirs]
    assert not differences, "\n".join(differences)
