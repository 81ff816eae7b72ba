"""Quotas under `berth run`, with the real controllers."""

from collections import Counter

import pytest
import yaml

from tests.support import make_deployment, make_node, make_pod, wait_for, wait_logged
from tests.support.builders import make_priority_class
from tests.support.configs import write_config
from tests.support.devices import from_template, gpus, make_claim_template, make_device_class, make_slice
from tests.support.gangs import make_job
from tests.support.quotas import CRD, ELASTIC_QUOTA, SHARING, make_quota
from tests.support.scraping import metric

DEVICES = "gpu.deviceclass.resource.k8s.io/devices"


@pytest.fixture
def teams(cluster):
    """The namespaces a, b and c. Returns a function that applies a CRD, by default the chart's."""

    def apply(text=None):
        cluster.kubectl("apply", "-f", "-", stdin=text or CRD.read_text())
        cluster.plane.wait_for_crds()

    cluster.create(*({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}} for name in "abc"))
    yield apply
    cluster.kubectl("delete", "customresourcedefinitions", "--all")


@pytest.fixture
def start(cluster, supervise, start_berth, tmp_path):
    def start(*controllers):
        if controllers:
            supervise(cluster.plane.start_controller_manager(controllers))
        return start_berth(*write_config(tmp_path, profiles=[SHARING]))

    return start


def wait_running(cluster, **counts):
    """By namespace."""

    def running():
        pods = cluster.api.list("Pod", fieldSelector="status.phase=Running")
        return Counter(pod["metadata"]["namespace"] for pod in pods)

    wait_for(lambda: running() == Counter(counts), f"{counts} to run")


def wait_status(cluster, namespace, name="quota", **status):
    def stored():
        return cluster.api.get(ELASTIC_QUOTA, name, namespace).get("status")

    try:
        wait_for(lambda: stored() == status, timeout=15)
    except AssertionError:
        assert stored() == status


def events(cluster, namespace, reason):
    return [
        each for each in cluster.api.list("events.k8s.io/v1/Event", namespace) if each["reason"] == reason
    ]


def wait_refused(cluster, namespace, count):
    """The reasons of so many pods that wait."""

    def reasons():
        pods = cluster.api.list("Pod", namespace, fieldSelector="spec.nodeName=")
        return [condition["reason"] for pod in pods for condition in pod["status"].get("conditions", ())]

    return wait_for(lambda: len(found := reasons()) == count and set(found), f"{count} refusals")


def test_a_team_borrows_everything_and_gives_back_just_what_is_owed(cluster, teams, start, supervise):
    teams()
    cluster.create(make_node("n1"), make_node("n2"), make_priority_class("high", 100))
    cluster.create(make_quota("a", {"cpu": 2}), make_quota("b", {"cpu": 3}))
    cluster.create(make_deployment("greedy", 8, namespace="a", cpu=1, priorityClassName="high"))
    berth = start("deployment", "replicaset")
    wait_status(cluster, "a", used={"cpu": "8"})
    assert metric(berth, "berth_quota_borrowed", team="a", resource="cpu") == 6
    assert metric(berth, "berth_quota_share", team="a") == 6 / 8

    # No kubelet runs yet, so the victims linger while their replacements arrive.
    cluster.create(make_deployment("owner", 5, namespace="b", cpu=1))
    assert wait_refused(cluster, "a", 3) == {"Unschedulable"}
    victims = [pod for pod in cluster.api.list("Pod", "a") if "deletionTimestamp" in pod["metadata"]]
    assert len(victims) == 3
    condition = cluster.condition(victims[0]["metadata"]["name"], "a", "DisruptionTarget")
    assert condition["message"] == "berth: preempting to accommodate a pod within its quota's min"

    supervise(cluster.plane.start_kubelet())
    wait_running(cluster, a=5, b=3)
    wait_status(cluster, "a", used={"cpu": "5"})
    wait_status(cluster, "b", used={"cpu": "3"})
    wait_for(lambda: len(events(cluster, "a", "Preempted")) >= 3, "the victims' Events")
    notes = [event["note"].partition(". ")[2] for event in events(cluster, "a", "Preempted")]
    assert notes == ["Namespace a was over its quota's min, and the preemptor's was not"] * 3
    assert [metric(berth, "berth_quota_reclaimed_pods_total", team=team) for team in "ab"] == [3, 0]
    assert [metric(berth, "berth_quota_waiting_pods", team=team, reason="room") for team in "ab"] == [3, 2]
    assert metric(berth, "scheduler_preemption_victims_sum") == 3


def test_a_gang_is_reclaimed_whole(cluster, teams, start, kubelet):
    teams()
    cluster.create(make_node("n1"), make_node("n2"))
    cluster.create(
        make_quota("default", {"cpu": 6}), make_quota("b", {"cpu": 2}), make_job("train", 4, cpu=2)
    )
    start("job")
    wait_running(cluster, default=4)
    cluster.create(make_pod("small", namespace="b", cpu=1))
    wait_running(cluster, b=1)
    wait_for(lambda: len(events(cluster, "default", "Preempted")) == 4, "an Event for each member")
    for event in events(cluster, "default", "Preempted"):
        assert "with the whole of Job default/train. Namespace default was over" in event["note"]
    wait_status(cluster, "default", used={"cpu": "0"})


# `make test-oldest` leaves it out by its name.
def test_live_devices_count_and_are_reclaimed(cluster, teams, start, kubelet):
    teams()
    cluster.create(make_node("n"), make_slice("n", gpus(4)), make_device_class())
    cluster.create(make_quota("a", {DEVICES: 1}, {DEVICES: 3}), make_quota("b", {DEVICES: 2}))
    cluster.create(*(make_claim_template("gpu", namespace=team) for team in "ab"))
    cluster.create(make_deployment("greedy", 4, namespace="a", resourceClaims=from_template("gpu")))
    berth = start("deployment", "replicaset", "resourceclaim-controller")
    wait_running(cluster, a=3)
    wait_for(lambda: wait_refused(cluster, "a", 1) == {"QuotaExceeded"}, "the fourth pod to meet the max")
    cluster.create(make_deployment("owner", 2, namespace="b", resourceClaims=from_template("gpu")))
    wait_running(cluster, a=2, b=2)
    for team in "ab":
        wait_status(cluster, team, used={DEVICES: "2"})
    assert metric(berth, "berth_quota_reclaimed_pods_total") == 1


def test_a_max_a_late_crd_of_scheduler_plugins_and_pods_under_kueue(cluster, teams, start):
    cluster.create(make_node("n1", cpu=64), make_node("n2", labels={"rack": "r2"}))
    berth = start()
    wait_logged(berth, "elasticquotas")
    crd = yaml.safe_load(CRD.read_text())
    del crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["status"]["properties"][
        "warnings"
    ]
    teams(yaml.safe_dump(crd))
    cluster.create(make_quota("a", {"cpu": 9, "memory": "1Gi"}, {"cpu": 2}))
    cluster.create(make_pod("first", namespace="a", cpu="1500m", memory=2**30 + 1))

    # Kueue picks the place, and then lifts its gates one by one.
    gates = [{"name": f"kueue.x-k8s.io/{name}"} for name in ("admission", "topology")]
    cluster.create(make_pod("queued", namespace="c", cpu=4, schedulingGates=gates))
    cluster.api.patch("Pod", "queued", "c", body={"spec": {"schedulingGates": gates[1:]}})
    wait_status(cluster, "a", used={"cpu": "1500m", "memory": "1073741825"})
    assert cluster.condition("queued", "c")["reason"] == "SchedulingGated"
    placed = {"nodeSelector": {"rack": "r2"}, "schedulingGates": None}
    cluster.api.patch("Pod", "queued", "c", body={"spec": placed})
    assert cluster.wait_bound("queued", "c") == "n2"

    cluster.create(make_pod("second", namespace="a", cpu=1))
    message = "ElasticQuota a/quota has a max of 2 CPU: 1.5 in use, and the pod needs 1"
    assert message in cluster.wait_pending("second", "a")
    assert cluster.condition("second", "a")["reason"] == "QuotaExceeded"
    assert metric(berth, "berth_quota_waiting_pods", team="a", reason="max") == 1
    wait_for(lambda: metric(berth, "berth_oldest_pending_pod_seconds") == 0, "no cause for an alert")

    cluster.api.patch(
        ELASTIC_QUOTA, "quota", "a", body={"spec": {"min": {"memory": None}, "max": {"cpu": 3}}}
    )
    assert cluster.wait_bound("second", "a")
    wait_status(cluster, "a", used={"cpu": "2500m"})
    assert "above the 2 of spec.max" in wait_for(lambda: events(cluster, "a", "QuotaProblem"))[0]["note"]


def test_faulty_quotas_are_reported_and_stop_no_other_team(cluster, teams, start):
    teams()
    cluster.create(make_node("n"), make_quota("a", {"cpu": 0}, name="first"))
    cluster.create(
        make_quota("a", {"cpu": 0}, {"cpu": 0}, name="second"), make_quota("b", {"cpu": 9}, {"cpu": 5})
    )
    cluster.create(make_quota("c", {"cpu": 0}), *(make_pod("p", namespace=team, cpu=1) for team in "abc"))
    start()
    two = "the namespace has 2 ElasticQuotas, and only this, the oldest, counts"
    ignored = "it is ignored, since the namespace has an older ElasticQuota, first"
    above = "spec.min has 9 cpu, above the 5 of spec.max, so it counts as 5"
    too_much = (
        "the minimums of all quotas add up to 5 cpu, and the cluster has 4, so not all can be met at once"
    )
    wait_status(cluster, "a", "first", used={"cpu": "1"}, warnings=[two])
    wait_status(cluster, "a", "second", warnings=[ignored])
    wait_status(cluster, "b", used={"cpu": "1"}, warnings=[above, too_much])
    wait_status(cluster, "c", used={"cpu": "1"})
    assert [cluster.wait_bound("p", team) for team in "abc"] == ["n"] * 3
    told = wait_for(lambda: len(found := events(cluster, None, "QuotaProblem")) == 4 and found, "the Events")
    assert {(each["type"], each["regarding"]["kind"]) for each in told} == {("Warning", "ElasticQuota")}
    notes = {(each["regarding"]["name"], each["note"]) for each in told}
    assert notes == {("first", two), ("second", ignored), ("quota", above), ("quota", too_much)}

    cluster.api.delete(ELASTIC_QUOTA, "second", "a")
    wait_status(cluster, "a", "first", used={"cpu": "1"})
