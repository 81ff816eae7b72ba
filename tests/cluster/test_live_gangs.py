"""Gangs and their PodGroups' status, with the CRD there from the start, absent, and installed late."""

from collections import Counter

import pytest
import yaml

from tests.support import make_node, make_pod, wait_for
from tests.support.builders import make_priority_class
from tests.support.configs import write_config
from tests.support.extender import Extender, allow, binder
from tests.support.gangs import CRD, LABEL, POD_GROUP, make_gang, make_group, make_members
from tests.support.scraping import metric

NAME = "crd/podgroups.scheduling.x-k8s.io"
EXAMPLE = CRD.parents[3] / "deploy" / "examples" / "gangs" / "training.yaml"


@pytest.fixture
def install_crd(cluster):
    def install():
        cluster.kubectl("apply", "-f", CRD)
        cluster.plane.wait_for_crds()

    yield install
    cluster.kubectl("delete", "--ignore-not-found", NAME)


def bound(cluster):
    pods = cluster.api.list("Pod")
    return Counter(pod["metadata"]["labels"][LABEL] for pod in pods if pod["spec"].get("nodeName"))


def wait_status(cluster, name, **expected):
    def status():
        return cluster.api.get(POD_GROUP, name).get("status", {})

    try:
        wait_for(lambda: expected.items() <= status().items())
    except AssertionError:
        assert status() == expected
    return status()


def wait_message(cluster, name, text):
    wait_for(lambda: text in cluster.wait_pending(name), f"{name} to say {text!r}")


def set_phase(cluster, phase, *names):
    for name in names:
        cluster.api.set_status("Pod", name, status={"phase": phase})


def test_gangs_take_turns_and_their_status_follows(cluster, install_crd, start_berth):
    install_crd()
    cluster.create(make_node("n0"), make_node("n1"), *(make_group(name, 6) for name in "abc"))
    cluster.create(make_group("theirs", 1), *make_members("theirs", 1, schedulerName="other"))
    berth = start_berth()
    wait_status(cluster, "a", phase="Pending")
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": "train", "uid": "1", "controller": True}
    for i in range(6):
        for name in "abc":
            cluster.create(*make_members(name, 1, start=i, metadata={"ownerReferences": [owner]}))
            if (name, i) == ("a", 5):
                cluster.wait_bound("a-5")
    wait_message(
        cluster, "c-5", "PodGroup default/c: 2 of 6 fit: 0/2 nodes are available: 2 Insufficient cpu."
    )
    wait_for(lambda: bound(cluster) == {"a": 6})
    started = wait_status(cluster, "a", phase="Scheduling", occupiedBy="default/train")["scheduleStartTime"]

    members = [f"a-{i}" for i in range(6)]
    set_phase(cluster, "Running", *members)
    wait_status(cluster, "a", phase="Running", running=6)
    set_phase(cluster, "Succeeded", *members)
    wait_status(cluster, "a", phase="Finished", running=0, succeeded=6, scheduleStartTime=started)
    (second,) = wait_for(lambda: {g for g, count in bound(cluster).items() if count == 6} - {"a"})
    assert bound(cluster) == {"a": 6, second: 6}

    set_phase(cluster, "Failed", f"{second}-0")
    wait_status(cluster, second, phase="Scheduling", failed=1)
    cluster.create(*make_members(second, 1, start=6))
    cluster.wait_bound(f"{second}-6")
    set_phase(cluster, "Running", *(f"{second}-{i}" for i in range(1, 7)))
    wait_status(cluster, second, phase="Running", running=6, failed=1)

    assert metric(berth, "berth_gang_attempts_total", result="placed") == 3
    assert metric(berth, "berth_pending_gangs") == 1
    assert metric(berth, "berth_pod_groups", phase="Finished") == 1
    assert "status" not in cluster.api.get(POD_GROUP, "theirs")
    for group in cluster.api.list(POD_GROUP):
        assert not {"finalizers", "annotations"} & group["metadata"].keys()


def test_the_label_counts_from_the_moment_that_the_crd_is_there(cluster, install_crd, berth):
    cluster.create(make_node("n0"), *make_members("early", 1))
    cluster.wait_bound("early-0")

    install_crd()
    cluster.create(*make_gang("late", 4))
    wait_message(cluster, "late-3", "3 of 4 fit")
    assert bound(cluster) == {"early": 1}

    cluster.kubectl("delete", NAME)
    wait_for(lambda: bound(cluster) == {"early": 1, "late": 3})


def test_the_example_evicts_only_once_all_of_it_can_run(cluster, install_crd, start_berth):
    install_crd()
    group, job = yaml.safe_load_all(EXAMPLE.read_text())
    template = job["spec"]["template"]
    low = [make_pod(f"low-{i}", cpu=1, node="n0", terminationGracePeriodSeconds=0) for i in range(3)]
    cluster.create(make_priority_class("high", 10), make_node("n0", cpu=3), *low, group)
    for i in range(job["spec"]["parallelism"]):
        labels = template["metadata"]["labels"]
        cluster.create(make_pod(f"worker-{i}", labels=labels, priorityClassName="high", **template["spec"]))
    start_berth()
    wait_message(cluster, "worker-0", "0 of 4 fit")
    assert not any("deletionTimestamp" in cluster.pod(f"low-{i}")["metadata"] for i in range(3))

    cluster.create(make_node("n1", cpu=1))
    for i in range(4):
        cluster.wait_bound(f"worker-{i}")
    assert bound(cluster) == {"training": 4}


def test_a_job_finishes_although_its_last_member_is_retried_alone(cluster, install_crd, start_berth):
    install_crd()
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": "train", "uid": "1", "controller": True}
    cluster.create(make_node("n0"), *make_gang("g", 3, metadata={"ownerReferences": [owner]}))
    berth = start_berth()
    wait_for(lambda: bound(cluster) == {"g": 3})
    set_phase(cluster, "Succeeded", "g-0", "g-1")
    for retry in (3, 4):
        set_phase(cluster, "Failed", f"g-{retry - 1}")
        if retry == 4:
            # A new leader never saw the others run.
            berth.kill()
            start_berth()
        cluster.create(*make_members("g", 1, start=retry, metadata={"ownerReferences": [owner]}))
        cluster.wait_bound(f"g-{retry}")
    set_phase(cluster, "Succeeded", "g-4")
    wait_status(cluster, "g", phase="Finished", succeeded=3)


def test_all_four_verbs_of_an_extender_serve_a_gang(cluster, install_crd, start_berth, tmp_path):
    install_crd()
    lows = [make_pod(f"low-{n}", cpu=4, node=n, terminationGracePeriodSeconds=0) for n in "abc"]
    cluster.create(make_priority_class("high", 10), *map(make_node, "abc"), *lows)
    cluster.create(*make_gang("g", 3, cpu=2, priorityClassName="high"))

    def spare_a(request):
        victims = request["NodeNameToMetaVictims"]
        return {"NodeNameToMetaVictims": {node: victims[node] for node in victims.keys() - {"a"}}}

    verbs = {"filter": lambda request: allow(request, "b", "c", "d", "e"), "preempt": spare_a}
    scores = [{"Host": "e", "Score": 10}]
    with Extender(**verbs, prioritize=lambda _: scores, bind=binder(cluster.api)) as extender:
        start_berth(*write_config(tmp_path, extenders=[extender.spec(nodeCacheCapable=True, weight=100)]))
        assert {cluster.wait_bound(f"g-{i}") for i in range(3)} == {"b", "c"}
        assert cluster.node_of("low-a") == "a"

        cluster.create(make_node("d", cpu=64), make_node("e", cpu=6), make_node("f", cpu=64))
        cluster.create(*make_gang("h", 2, cpu=3))
        assert {cluster.wait_bound(f"h-{i}") for i in range(2)} == {"e"}
        assert len(extender.bodies("bind")) == 5
