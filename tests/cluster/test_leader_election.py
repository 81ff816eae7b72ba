"""Two replicas, with pods arriving all the time, and each way in which the leader can go."""

import json
import signal
import threading
import time
from collections import Counter
from contextlib import contextmanager
from datetime import datetime

import pytest

from tests.support import make_node, make_pod, wait_for, wait_logged
from tests.support.scraping import metric

LEASE = ("coordination.k8s.io/v1/Lease", "berth", "kube-system")
DURATION, DEADLINE, PERIOD = 5, 3.5, 1.5
NODES, PODS_PER_NODE = 300, 3


@pytest.fixture
def replica(start_berth, tmp_path):
    """Bin packing sends each pod to a node that is nearly full, so a stale cache soon overfills one."""
    packing = {"name": "NodeResourcesFit", "args": {"scoringStrategy": {"type": "MostAllocated"}}}
    config = {
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "leaderElection": {"leaseDuration": f"{DURATION}s", "renewDeadline": f"{DEADLINE}s"},
        "profiles": [{"pluginConfig": [packing]}],
    }
    (tmp_path / "config.json").write_text(json.dumps(config))
    flags = ["--config", tmp_path / "config.json", "--leader-elect", f"--leader-elect-retry-period={PERIOD}s"]

    def start(expected, **options):
        process = start_berth(*flags, **options)
        wait_logged(process, expected)
        return process

    return start


def seconds(timestamp):
    return datetime.fromisoformat(timestamp).timestamp()


def times_of(process, event):
    lines = (json.loads(line) for line in process.log().splitlines() if line.endswith("}"))
    return [seconds(line["time"]) for line in lines if line["event"] == event]


def lease(cluster):
    return cluster.api.get(*LEASE)["spec"]


def takeover(cluster, standby):
    """When the standby took the lease. Returns once it is binding."""
    wait_for(lambda: times_of(standby, "bound"), "the standby to bind")
    return seconds(lease(cluster)["acquireTime"])


@contextmanager
def load(cluster, leader):
    """Pods arrive meanwhile. Afterwards all must be bound, and no node overfilled."""
    cluster.api.create_all(make_node(f"n{i}", cpu=PODS_PER_NODE) for i in range(NODES))
    stop = threading.Event()

    def arrive():
        for i in range(NODES * PODS_PER_NODE):
            cluster.api.create(make_pod(f"p{i}", cpu=1))
            if stop.wait(0.02):
                return

    thread = threading.Thread(target=arrive)
    thread.start()
    try:
        wait_for(lambda: len(times_of(leader, "bound")) > 10, "the leader to bind")
        yield
    finally:
        stop.set()
        thread.join()
    wait_for(lambda: not cluster.api.list("Pod", fieldSelector="spec.nodeName="), "every pod to be bound")
    assert max(Counter(pod["spec"]["nodeName"] for pod in cluster.api.list("Pod")).values()) == PODS_PER_NODE


def test_a_clean_stop_and_then_a_kill(cluster, replica):
    first, second = replica("took the lease"), replica("standing by")
    with load(cluster, first):
        assert not times_of(second, "bound")
        stopped = time.time()
        assert first.stop() == 0
        assert "released the lease" in first.log()
        assert max(times_of(first, "bound")) < takeover(cluster, second) <= stopped + 2 * PERIOD

        third = replica("standing by")
        second.kill()
        killed, renewed = time.time(), seconds(lease(cluster)["renewTime"])
        assert renewed + DURATION <= takeover(cluster, third) <= killed + DURATION + PERIOD
    assert lease(cluster)["leaseTransitions"] == 2


def test_a_frozen_leader_writes_nothing_when_it_thaws(cluster, replica):
    leader, standby = replica("took the lease"), replica("standing by")
    with load(cluster, leader):
        leader.send_signal(signal.SIGSTOP)
        takeover(cluster, standby)
    # With the standby gone, only the old leader could place this pod.
    standby.kill()
    cluster.create(make_pod("bait", cpu=1))
    leader.send_signal(signal.SIGCONT)
    assert leader.wait() == 1
    assert "lost the lease" in leader.log()
    assert cluster.node_of("bait") is None


def test_a_leader_that_cannot_renew_stops_before_the_next_starts(cluster, replica):
    kubectl, account = cluster.kubectl, "--serviceaccount=default:leader"
    kubectl("create", "serviceaccount", "leader")
    kubectl("create", "clusterrole", "leases", "--verb=*", "--resource=leases")
    kubectl("create", "clusterrolebinding", "leases", "--clusterrole=leases", account)
    groups = ["", "apps", "policy", "storage.k8s.io", "events.k8s.io"]
    rules = [{"apiGroups": groups, "resources": ["*"], "verbs": ["*"]}]
    role = {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "rules": rules}
    cluster.create(role | {"metadata": {"name": "the-rest"}})
    kubectl("create", "clusterrolebinding", "the-rest", "--clusterrole=the-rest", account)
    kubeconfig = cluster.plane.write_kubeconfig(token=kubectl("create", "token", "leader").strip())
    leader, standby = replica("took the lease", kubeconfig=kubeconfig), replica("standing by")
    with load(cluster, leader):
        kubectl("delete", "clusterrolebinding", "leases")
        assert leader.wait() == 1
        assert max(times_of(leader, "bound")) < takeover(cluster, standby)
    assert f"no renewal within {DEADLINE} s" in leader.log()


def test_a_deleted_lease_stays_with_its_holder_and_a_taken_one_does_not(cluster, replica):
    leader, standby = replica("took the lease"), replica("standing by")
    holder = lease(cluster)["holderIdentity"]
    cluster.api.delete(*LEASE)
    (again,) = wait_for(lambda: cluster.api.list(LEASE[0], fieldSelector="metadata.name=berth"))
    assert again["spec"]["holderIdentity"] == holder
    assert standby.stop() == 0
    assert lease(cluster)["holderIdentity"] == holder

    cluster.api.patch(*LEASE, body={"spec": {"holderIdentity": "another"}})
    assert leader.wait() == 1
    assert "it is held by another" in leader.log()


@pytest.mark.parametrize(
    ("flag", "complaint"),
    [
        ("--leader-elect-lease-duration=10s", "leaseDuration: must be longer than renewDeadline"),
        ("--leader-elect-resource-name=kube-scheduler", "kube-scheduler's own Lease"),
    ],
)
def test_unsafe_settings_are_refused(start_berth, flag, complaint):
    berth = start_berth("--leader-elect", flag, wait=False)
    assert berth.wait() == 2
    assert complaint in berth.log()


def test_a_standby_that_has_seen_the_leaders_last_bind_needs_no_relist(cluster, replica):
    leader, standby = replica("took the lease"), replica("standing by")
    cluster.create(make_node("only", cpu=3), make_pod("first", cpu=2))
    cluster.wait_bound("first")
    assert leader.stop() == 0
    wait_logged(standby, "took the lease")
    cluster.create(make_pod("second", cpu=2))
    assert "Insufficient cpu" in cluster.wait_pending("second")
    for resource in ("pods", "nodes"):
        assert metric(standby, "berth_relists_total", resource=resource) == 0
