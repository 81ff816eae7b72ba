"""Installs the chart on a real API server, and runs Berth as its Deployment says to."""

import urllib3

from deploy.generate import DEPLOY
from tests.deploy.chart import CHART, EVERYTHING, NAMESPACE, Release, helm
from tests.deploy.hook import run_with_hook
from tests.support import make_node, make_pod, wait_for

PROFILE = "berth.dev/v1alpha1/SchedulerProfile"
LEASE = "coordination.k8s.io/v1/Lease"


def stand_in_for_the_prometheus_operator(cluster):
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    for kind in ("ServiceMonitor", "PrometheusRule"):
        plural, group = f"{kind.lower()}s", "monitoring.coreos.com"
        spec = {"group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural}}
        cluster.create(
            {
                "apiVersion": "apiextensions.k8s.io/v1",
                "kind": "CustomResourceDefinition",
                "metadata": {"name": f"{plural}.{group}"},
                "spec": spec
                | {"versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}]},
            }
        )
    cluster.plane.wait_for_crds()


def test_install_upgrade_and_uninstall(cluster, supervise, install, kubelet):
    # By resources alone, both replicas would go to the large node.
    for name, size in (("large", 64), ("small", 1)):
        cluster.create(make_node(name, cpu=size, memory=f"{size}Gi", labels={"kubernetes.io/os": "linux"}))
    release = install()
    assert "schedulerName: berth" in release.notes
    cluster.kubectl("label", "namespace", NAMESPACE, "pod-security.kubernetes.io/enforce=restricted")
    supervise(cluster.plane.start_controller_manager(["deployment", "replicaset"]))
    supervise(cluster.plane.start_kube_scheduler())

    def rolled_out():
        cluster.kubectl("rollout", "status", "deployment/berth", "-n", NAMESPACE, "--timeout=30s")
        pods = [pod for pod in release.objects("Pod") if "deletionTimestamp" not in pod["metadata"]]
        assert sorted(pod["spec"]["nodeName"] for pod in pods) == ["large", "small"]
        assert {pod["spec"]["priority"] for pod in pods} == {10**9}
        return {pod["metadata"]["uid"] for pod in pods}

    before = rolled_out()
    berth = release.start()
    cluster.create(make_pod("first", cpu=1))
    assert cluster.wait_bound("first") == "large"
    assert wait_for(lambda: cluster.events("first"))[0]["reason"] == "Scheduled"
    assert berth.stop() == 0

    stand_in_for_the_prometheus_operator(cluster)
    release.helm("upgrade", CHART, values=EVERYTHING | {"schedulerName": "renamed"})
    assert not before & rolled_out()
    berth = release.start()
    cluster.create(make_pod("second", schedulerName="renamed"))
    assert cluster.wait_bound("second")

    (schema,) = release.objects("flowcontrol.apiserver.k8s.io/v1/FlowSchema")
    with urllib3.PoolManager(ca_certs=str(cluster.plane.credentials.ca_file)) as pool:
        url = cluster.plane.server + cluster.api.path(LEASE, "berth", NAMESPACE)
        reply = pool.request("GET", url, headers={"Authorization": f"Bearer {release.token()}"})
    assert reply.headers["X-Kubernetes-PF-FlowSchema-UID"] == schema["metadata"]["uid"]
    assert berth.stop() == 0
    assert '"level":"info"' in berth.log()
    assert '"level":"warning"' not in berth.log()
    assert '"level":"error"' not in berth.log()

    manifest = helm("get", "manifest", "berth", "-n", NAMESPACE, plane=cluster.plane)
    run_with_hook(cluster, lambda: release.helm("uninstall"))
    assert cluster.kubectl("get", "--ignore-not-found", "-f", "-", stdin=manifest) == ""


def test_two_releases_keep_to_their_own_pods_nodes_and_profiles(cluster, install):
    pool = "example.com/pool=batch"
    cluster.create(
        make_node("shared", cpu=64),
        make_node("pooled", cpu=2, labels={"example.com/pool": "batch"}, taints=[f"{pool}:NoSchedule"]),
    )
    first, second = install(), install({"nodePool": pool}, name="batch")
    assert f"kubectl taint node NODE {pool}:NoSchedule" in second.notes
    first.start()
    second.start()
    for name, labels in (("plain", {}), ("labelled", {"berth.dev/release": "batch"})):
        metadata = {"name": name, "labels": labels}
        cluster.create({"apiVersion": "berth.dev/v1alpha1", "kind": "SchedulerProfile", "metadata": metadata})

    expected = {"berth": "shared", "plain": "shared", "batch": "pooled", "labelled": "pooled"}
    cluster.create(*(make_pod(name, cpu=1, schedulerName=name) for name in expected))
    assert {name: cluster.wait_bound(name) for name in expected} == expected
    cluster.create(make_pod("overflow", cpu=1, schedulerName="batch"))
    assert f"1 node(s) were outside the node pool {pool}" in cluster.wait_pending("overflow")
    assert {lease["metadata"]["name"] for lease in cluster.api.list(LEASE, NAMESPACE)} == {
        "berth",
        "berth-batch",
    }

    run_with_hook(cluster, lambda: first.helm("uninstall"))
    assert [profile["metadata"]["name"] for profile in cluster.api.list(PROFILE)] == ["labelled", "plain"]
    cluster.create(make_pod("after", schedulerName="labelled"))
    assert cluster.wait_bound("after") == "pooled"


def test_as_the_sole_scheduler_with_kube_scheduler_standing_by(cluster, supervise, install):
    election = {"resourceName": "kube-scheduler", "resourceNamespace": "kube-system"}
    values = {"schedulerName": "default-scheduler", "allowDefaultScheduler": True}
    berth = install(values | {"config": {"leaderElection": election}}).start()
    cluster.create(make_node("n"), make_pod("first", schedulerName=None))
    cluster.wait_bound("first")
    supervise(cluster.plane.start_kube_scheduler({"leaderElection": {"retryPeriod": "200ms"}}))
    cluster.create(make_pod("second", schedulerName=None))
    cluster.wait_bound("second")
    assert berth.stop() == 0
    assert berth.log().count('"event":"bound"') == 2
    cluster.create(make_pod("third", schedulerName=None))
    assert cluster.wait_bound("third") == "n"


def test_the_plain_manifests_and_the_examples_apply(cluster, supervise, install):
    cluster.kubectl("apply", "--warnings-as-errors", "-k", DEPLOY)
    cluster.plane.wait_for_crds()
    Release(cluster, supervise).start()
    cluster.kubectl("apply", "-f", DEPLOY / "profiles", "-f", DEPLOY / "examples")
    cluster.kubectl("wait", "--for=condition=Accepted", "schedulerprofiles", "--all")
    cluster.create(make_node("n", zone="zone-b"))
    assert cluster.wait_bound("zone-b-only") == "n"
