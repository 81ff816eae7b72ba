"""What `fence.enabled` renders, its alerts, and the hook's in-cluster credentials. No cluster is needed."""

import json
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import trustme
import yaml
from kubernetes.config import incluster_config

from deploy.generate import generate
from scheduler.cli import main
from scheduler.model.taints import FENCE
from tests.deploy.chart import EVERYTHING, NAMESPACE, only, render, render_hooks
from tests.support import wait_for


def test_the_plain_manifests_have_the_policy_and_no_hook():
    text = generate()["berth.yaml"]
    assert only(yaml.safe_load_all(text), "ValidatingAdmissionPolicyBinding")["spec"]["policyName"] == "berth"
    assert "unfence" not in text
    assert "helm.sh/hook" not in text


def test_a_disabled_fence_renders_no_policy_hook_or_alert():
    values = EVERYTHING | {"fence": {"enabled": False}}
    assert render_hooks(values) == []
    objects = render(values)
    assert "ValidatingAdmissionPolicy" not in str(objects)
    assert "BerthFenceDenied" not in str(objects)
    rules = only(objects, "ClusterRole", "berth")["rules"]
    assert [rule["verbs"] for rule in rules if "nodes" in rule["resources"]] == [["list", "watch"]]


def test_the_hook_has_the_replicas_pod_settings_and_only_node_permissions():
    values = {
        "image": {"repository": "example.com/berth", "pullPolicy": "Always"},
        "imagePullSecrets": [{"name": "registry"}],
        "tolerations": [{"key": "infra", "operator": "Exists"}],
        "nodeSelector": {"role": "infra"},
        "priorityClassName": "system-cluster-critical",
        "podSecurityContext": {"runAsUser": 1000},
        "podLabels": {"team": "platform"},
        "networkPolicy": {"enabled": True},
    }
    hooks, objects = render_hooks(values), render(values)
    template = only(hooks, "Job")["spec"]["template"]
    pod, replica = template["spec"], only(objects, "Deployment")["spec"]["template"]["spec"]
    for field in ("imagePullSecrets", "nodeSelector", "priorityClassName", "securityContext"):
        assert pod[field] == replica[field]
    for field in ("image", "imagePullPolicy", "resources", "securityContext"):
        assert pod["containers"][0][field] == replica["containers"][0][field]
    fence_toleration = {"key": FENCE.key, "operator": "Exists", "effect": FENCE.effect}
    assert pod["tolerations"] == [fence_toleration, *values["tolerations"]]
    labels, policy = template["metadata"]["labels"], only(hooks, "NetworkPolicy")["spec"]
    assert (policy["podSelector"]["matchLabels"] | values["podLabels"]) == labels
    assert policy["egress"] == only(objects, "NetworkPolicy")["spec"]["egress"]
    expected_rule = {"apiGroups": [""], "resources": ["nodes"], "verbs": ["list", "get", "patch"]}
    assert only(hooks, "ClusterRole")["rules"] == [expected_rule]


def test_hook_names_are_valid_and_collide_with_no_other_release():
    release_names = ("berth", "unfence", "a" * 52 + "1", "a" * 52 + "2")
    objects = [obj for name in release_names for obj in render(name=name) + render_hooks(name=name)]
    keys = [(obj["kind"], obj["metadata"]["name"]) for obj in objects]
    assert len(set(keys)) == len(keys)
    assert max(len(name) for kind, name in keys if kind == "Job") == 63


def test_a_brief_deferral_activates_no_alert(start_prometheus):
    metrics = ("berth_deferred_pods", "berth_oldest_deferred_pod_seconds", "berth_fence_denied")
    samples_by_release = {
        "berth-brief": (5, 2, 0),
        "berth-unschedulable": (0, 600, 0),
        "berth-long": (5, 600, 0),
        "berth-denied": (5, 2, 1),
    }
    # Recording rules supply the samples. Prometheus evaluates a group's rules in order.
    rules = []
    for name, samples in samples_by_release.items():
        values = dict(zip(metrics, samples, strict=True))
        values |= {"leader_election_master_status": 1, "berth_fenced_nodes": 1}
        labels = {"namespace": NAMESPACE, "job": name}
        rules += (
            {"record": key, "expr": f"vector({value})", "labels": labels} for key, value in values.items()
        )
        rules += only(render(EVERYTHING, name), "PrometheusRule")["spec"]["groups"][0]["rules"]
    rules.append({"record": "evaluated", "expr": "vector(1)"})
    ask = start_prometheus([], {"groups": [{"name": "all", "rules": rules}]})
    wait_for(lambda: ask("query", query="evaluated")["result"], "an evaluation of the rules")
    alerts = {(each["labels"]["job"], each["labels"]["alertname"]) for each in ask("alerts")["alerts"]}
    assert alerts == {("berth-long", "BerthPodsDeferred"), ("berth-denied", "BerthFenceDenied")}


def test_the_hooks_command_uses_in_cluster_credentials(tmp_path, monkeypatch, capfd):
    taint = {"key": FENCE.key, "value": "berth", "effect": FENCE.effect}
    node = {"metadata": {"name": "n", "resourceVersion": "1"}, "spec": {"taints": [taint]}}
    requests = []

    class MockApiHandler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            path = self.path.partition("?")[0]
            requests.append((self.command, path, self.headers["Authorization"]))
            listing = {"metadata": {"resourceVersion": "1"}, "items": [node]}
            body = json.dumps(listing if path == "/api/v1/nodes" else node).encode()
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def do_PATCH(self):
            self.do_GET()

    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.crt")
    (tmp_path / "token").write_text("hook-token")
    monkeypatch.setattr(incluster_config, "SERVICE_TOKEN_FILENAME", str(tmp_path / "token"))
    monkeypatch.setattr(incluster_config, "SERVICE_CERT_FILENAME", str(tmp_path / "ca.crt"))
    monkeypatch.delenv("KUBECONFIG", raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    (container,) = only(render_hooks(), "Job")["spec"]["template"]["spec"]["containers"]
    with ThreadingHTTPServer(("127.0.0.1", 0), MockApiHandler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
        monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(server.server_port))
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            assert main(container["args"]) == 0
        finally:
            server.shutdown()
    assert capfd.readouterr().out == "node/n unfenced\n"
    expected = [("GET", "/api/v1/nodes"), ("GET", "/api/v1/nodes/n"), ("PATCH", "/api/v1/nodes/n")]
    assert requests == [(*request, "Bearer hook-token") for request in expected]
