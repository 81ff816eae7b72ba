"""Berth beside the real kube-scheduler, on the same nodes."""

import json
import random
import subprocess
import sys

import pytest

from scheduler.model.taints import FENCE
from scheduler.sandbox.api import identify
from tests.chaos import workload
from tests.chaos.neighbours import SLOTS_PER_NODE, ContestedCluster, run_case
from tests.chaos.rig import TIMEOUT_SECONDS
from tests.support import make_node, wait_for
from tests.support.configs import write_config
from tests.support.quotas import ELASTIC_QUOTA, SHARING, make_quota
from tests.support.scraping import metric
from tests.support.storage import make_claim, mounts

KUBE = "default-scheduler"
NODE_COUNT = 20


def run_command(plane, *arguments):
    command = [sys.executable, "-m", "scheduler", *arguments, "--kubeconfig", plane.kubeconfig]
    return subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT_SECONDS).stdout


@pytest.mark.parametrize("case", ["default-qps", "two-berths"])
def test_a_burst_and_freed_slots_overfill_no_node(plane, case):
    burst, release = run_case(plane, case, NODE_COUNT, 6, random.Random(1))
    assert (burst.overfilled_count, release.overfilled_count) == (0, 0)
    assert (burst.bound_counts.total(), release.bound_counts.total()) == (SLOTS_PER_NODE * NODE_COUNT, 6)


@pytest.fixture(scope="module")
def kube_scheduler(plane):
    process = plane.start_kube_scheduler()
    yield process
    process.kill()


@pytest.fixture
def start_berth(plane, tmp_path):
    processes = []

    def start(*arguments, **profile):
        processes.append(
            plane.start_berth("--leader-elect=false", *arguments, *write_config(tmp_path, profiles=[profile]))
        )
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
        print(*process.log().splitlines()[-30:], sep="\n")
    for team in workload.TEAMS:
        plane.api.request("DELETE", plane.api.path("Pod", None, team))
        plane.api.request("DELETE", plane.api.path(ELASTIC_QUOTA, None, team))


@pytest.mark.parametrize("form", ["pods", "gang", "reclaim"])
def test_preemptors_get_their_nodes_with_one_round_of_evictions(plane, kube_scheduler, start_berth, form):
    cluster, api = ContestedCluster(plane, NODE_COUNT), plane.api
    borrower, owner = workload.TEAMS if form == "reclaim" else ("default", "default")
    if form == "reclaim":
        api.create_all([make_quota(borrower, {"cpu": 0}), make_quota(owner, {"cpu": 4 * NODE_COUNT})])
    start_berth(**SHARING if form == "reclaim" else {})
    theirs = (f"theirs-{i}" for i in range(3 * NODE_COUNT))
    api.create_all(workload.pod(name, cpu=4, namespace=borrower, schedulerName=KUBE) for name in theirs)

    def is_settled(expected_counts):
        checker = cluster.read_history()
        return checker.count_bound_pods() == expected_counts and not checker.get_unsettled_pods()

    wait_for(lambda: is_settled({KUBE: NODE_COUNT}), "full nodes", timeout=TIMEOUT_SECONDS, pause=0.2)
    fields = {"cpu": 4, "namespace": owner} | (
        {} if form == "reclaim" else {"priorityClassName": workload.HIGH}
    )
    if form == "gang":
        api.create_all(workload.gang("ours", NODE_COUNT, **fields))
    else:
        api.create_all(workload.pod(f"ours-{i}", **fields) for i in range(NODE_COUNT))
    wait_for(lambda: is_settled({"berth": NODE_COUNT}), "the preemptors", timeout=TIMEOUT_SECONDS, pause=0.2)
    checker = cluster.read_history()
    assert (checker.evictions, checker.violations) == (NODE_COUNT, [])
    wait_for(lambda: not cluster.read_history().get_fenced_nodes(), "the fences to be removed", pause=0.2)


def test_a_node_pool_is_never_contested(plane, kube_scheduler, start_berth):
    cluster, api = ContestedCluster(plane, NODE_COUNT // 2), plane.api
    api.create_all(workload.reserved_node(f"pooled-{i}", "yes") for i in range(NODE_COUNT // 2))
    berth = start_berth("--node-pool=pool=yes")
    # Berth needs no toleration. The checker does, as it knows nothing of pools.
    forms = {"tolerations": [{"key": "pool", "operator": "Exists"}]}, {"schedulerName": KUBE}
    api.create_all(workload.pod(f"pod-{i}", cpu=1, **forms[i % 2]) for i in range(6 * NODE_COUNT))
    wait_for(lambda: not cluster.read_history().get_unsettled_pods(), "verdicts", pause=0.2)
    checker = cluster.read_history()
    assert (checker.violations, checker.binds) == ([], SLOTS_PER_NODE * NODE_COUNT)
    assert '"event":"deferred"' not in berth.log()


def test_a_deferral_is_explained_and_no_fence_outlives_berth(plane, start_berth):
    cluster, api = ContestedCluster(plane, 1), plane.api
    berth = start_berth()
    # A pod that waits for its volume counts on the selected node for ten minutes.
    annotations = {"volume.kubernetes.io/selected-node": "node-0"}
    claim = api.create(make_claim("neighbour", "slow", metadata={"annotations": annotations}))
    try:
        api.create(workload.pod("theirs", cpu=4, schedulerName="other", volumes=mounts("neighbour")))
        api.create(workload.pod("settled", schedulerName="other"))
        api.request(
            "POST", api.path("Pod", "settled", "default", "binding"), make_binding("settled", "node-0")
        )
        api.create(workload.pod("ours", cpu=1))
        wait_for(lambda: cluster.read_history().get_fenced_nodes(), "the fence", pause=0.2)
        message = (
            "Deferred for scheduler other, whose pending pods may already be assumed on the nodes that fit."
        )
        [condition] = wait_for(lambda: api.get("Pod", "ours")["status"].get("conditions"))
        assert (condition["reason"], condition["message"]) == ("Deferred", message)
        uid = api.get("Pod", "ours")["metadata"]["uid"]
        [event] = wait_for(lambda: api.list("Event", "default", fieldSelector=f"involvedObject.uid={uid}"))
        assert (event["reason"], event["message"]) == ("SchedulingDeferred", message)
        assert metric(berth, "berth_deferred_pods", scheduler="other") == 1
        assert metric(berth, "berth_fenced_nodes") == 1
        explanation = json.loads(run_command(plane, "explain", "ours", "-o", "json"))
        assert explanation["standstill"]["cause"] == "deferred"
        status = " ".join(run_command(plane, "status").split())
        assert message in status
        assert "fenced off from other schedulers by berth on node-0" in status
        berth.stop()
        assert cluster.read_history().get_fenced_nodes() == []
    finally:
        api.patch(*identify(claim), body={"metadata": {"finalizers": None}})
        api.delete(*identify(claim))


def make_binding(name, node):
    return {"apiVersion": "v1", "kind": "Binding", "metadata": {"name": name}, "target": {"name": node}}


def test_unfence_removes_only_fences(plane):
    ContestedCluster(plane, 1)
    plane.api.create(make_node("fenced", taints=["keep=me:NoSchedule", f"{FENCE.key}=berth:NoSchedule"]))
    assert run_command(plane, "unfence") == "node/fenced unfenced\n"
    assert [taint["key"] for taint in plane.api.get("Node", "fenced")["spec"]["taints"]] == ["keep"]
    assert run_command(plane, "unfence") == "No node has a fence.\n"
