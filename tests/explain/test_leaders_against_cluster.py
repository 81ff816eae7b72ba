"""What `explain` makes of a real Berth's Lease, on a real API server."""

import json

from tests.support import make_deployment, make_node, make_pod, wait_for

LEASES = "coordination.k8s.io/v1/Lease"


def test_a_release_with_and_without_its_leader(cluster, start_berth, run, write):
    def cause(name, *source):
        source = source or ("--kubeconfig", cluster.plane.kubeconfig)
        return (run("explain", name, *source, "-o", "json").json["standstill"] or {}).get("cause")

    deployment = make_deployment("berth", 0, namespace="kube-system")
    deployment["metadata"]["labels"] = {"app.kubernetes.io/name": "berth"}
    deployment["spec"]["template"]["spec"]["containers"][0]["args"] = ["run"]
    heartbeat = {"metadata": {"name": "n", "namespace": "kube-node-lease"}, "spec": {"holderIdentity": "n"}}
    cluster.create(deployment, {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", **heartbeat})
    cluster.create(make_node("n"), make_pod("huge", cpu=999), make_pod("typo", schedulerName="breth"))
    assert (cause("huge"), cause("typo")) == ("noLeader", "noScheduler")

    berth = start_berth("--leader-elect")
    cluster.wait_pending("huge")
    assert (cause("huge"), cause("typo")) == (None, "noScheduler")
    snapshot = run("snapshot", "--kubeconfig", cluster.plane.kubeconfig).out
    (lease,) = (each for each in json.loads(snapshot)["items"] if each["kind"] == "Lease")
    assert (lease["metadata"]["name"], list(lease["metadata"]["annotations"])) == (
        "berth",
        ["berth.dev/renewed-at"],
    )

    berth.stop()
    wait_for(
        lambda: not cluster.api.get(LEASES, "berth", "kube-system")["spec"]["holderIdentity"], "the release"
    )
    cluster.create(make_pod("late"))
    assert cause("late") == "noLeader"
    assert cause("huge", "-f", write(snapshot)) is None
