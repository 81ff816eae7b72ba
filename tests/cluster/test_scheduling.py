"""`berth run` as its users see it: through kubectl, Events and pod status."""

import json
import re
from collections import Counter

import pytest

from tests.support import make_container, make_deployment, make_node, make_pod, wait_for
from tests.support.scraping import metric

ZONE = "topology.kubernetes.io/zone"


def placements(cluster, **query):
    return Counter(pod["spec"].get("nodeName") for pod in cluster.api.list("Pod", **query))


@pytest.mark.usefixtures("berth")
def test_node_affinity_and_taints_with_kubectl(cluster):
    cluster.create(*(make_node(f"n-{zone}", zone=zone) for zone in "abc"))
    term = {"matchExpressions": [{"key": ZONE, "operator": "In", "values": ["b"]}]}
    rule = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}
    cluster.create(make_pod("picky", affinity={"nodeAffinity": rule}))
    assert cluster.wait_bound("picky") == "n-b"

    cluster.kubectl("taint", "nodes", "--all", "repair=yes:NoSchedule")
    cluster.kubectl("run", "plain", "--image=pause", '--overrides={"spec": {"schedulerName": "berth"}}')
    reason = r"FailedScheduling .* berth +0/3 nodes are available: 3 node\(s\) had untolerated taint"
    wait_for(lambda: re.search(reason, cluster.kubectl("describe", "pod", "plain")), "the reason")
    assert cluster.node_of("plain") is None

    cluster.kubectl("taint", "node", "n-c", "repair-")
    assert cluster.wait_bound("plain") == "n-c"
    wait_for(lambda: "assigned default/plain to n-c" in cluster.kubectl("describe", "pod", "plain"))


def test_other_schedulers_pods_are_left_alone_but_counted(cluster, start_berth):
    _, _, theirs = cluster.create(
        make_node("n1", cpu=4),
        make_pod("running", node="n1", cpu=3, schedulerName="default-scheduler"),
        make_pod("theirs", schedulerName="default-scheduler"),
    )
    start_berth()
    cluster.create(make_pod("ours", cpu=2))
    assert cluster.wait_pending("ours").startswith("0/1 nodes are available: 1 Insufficient cpu.")
    cluster.api.set_status("Pod", "running", status={"phase": "Succeeded"})
    assert cluster.wait_bound("ours") == "n1"
    assert cluster.pod("theirs") == theirs
    assert cluster.events("theirs") == []


def test_higher_priority_goes_first(cluster, start_berth):
    cluster.create(make_node("n1", pods=2))
    for value in (1, 4, 2, 5, 3):
        priority_class = {
            "apiVersion": "scheduling.k8s.io/v1",
            "kind": "PriorityClass",
            "metadata": {"name": f"p{value}"},
            "value": value,
            "preemptionPolicy": "Never",  # or preemption would mend a wrong order
        }
        cluster.create(priority_class)
    for value in (1, 4, 2, 5, 3):
        cluster.create(make_pod(f"p{value}", priorityClassName=f"p{value}"))
    start_berth()
    assert cluster.wait_bound("p5") == cluster.wait_bound("p4") == "n1"
    for name in ("p1", "p2", "p3"):
        assert "1 Too many pods" in cluster.wait_pending(name)


def test_a_gate_holds_only_its_own_pod(cluster, berth):
    cluster.create(
        make_node("n1"),
        make_pod("gated", schedulingGates=[{"name": "example.com/quota"}]),
        make_pod("plain"),
    )
    assert cluster.wait_bound("plain") == "n1"
    assert cluster.condition("gated")["reason"] == "SchedulingGated"
    assert cluster.events("gated") == []
    assert metric(berth, "scheduler_pending_pods", queue="gated") == 1

    cluster.api.patch("Pod", "gated", body={"spec": {"schedulingGates": None}})
    assert cluster.wait_bound("gated") == "n1"


def test_a_host_port_stays_taken_until_its_last_holder_leaves(cluster, berth):
    def holder(name, **spec):
        return make_pod(
            name, containers=[make_container(ports=[{"containerPort": 80, "hostPort": 80}])], **spec
        )

    cluster.create(make_node("n1"), holder("first", node="n1"), holder("second", node="n1"))
    cluster.api.delete("Pod", "second")
    cluster.create(holder("next"))
    wait_for(lambda: "didn't have free ports" in cluster.wait_pending("next"), "the refusal")
    cluster.api.delete("Pod", "first")
    assert cluster.wait_bound("next") == "n1"


@pytest.mark.usefixtures("controller_manager")
def test_a_deployment_spreads_by_default(cluster, start_berth):
    # By resources alone, every replica would go to the big node.
    cluster.create(make_node("big", cpu=64, zone="a"), make_node("b", zone="b"), make_node("c", zone="c"))
    cluster.create(make_deployment("web", 3, cpu="400m"))
    wait_for(lambda: len(cluster.api.list("Pod")) == 3, "the replicas")
    start_berth()
    wait_for(lambda: None not in placements(cluster), "the bindings")
    assert placements(cluster) == {"big": 1, "b": 1, "c": 1}


def test_events_and_conditions_equal_kube_schedulers(cluster, start_berth, supervise):
    def observe(start):
        cluster.create(make_node("n1", cpu=2), make_node("n2", taints=["gpu=yes:NoSchedule"]))
        scheduler = start()
        cluster.create(
            make_pod("fits"),
            make_pod("big", cpu=3),
            make_pod("huge", cpu=100, memory="1Ti"),
            make_pod("lost", nodeSelector={"disk": "tape"}),
        )
        seen = {name: report_on(cluster, name) for name in ("fits", "big", "huge", "lost")}
        scheduler.kill()
        cluster.reset()
        return seen

    config = {"profiles": [{"schedulerName": "berth"}]}
    expected = observe(lambda: supervise(cluster.plane.start_kube_scheduler(config)))
    assert [event["reason"] for event, _ in expected.values()] == ["Scheduled", *["FailedScheduling"] * 3]
    # The one deliberate difference: Berth allocates no devices, so it does not speak of freeing them.
    expected = json.dumps(expected).replace("no new claims to deallocate, ", "")
    assert observe(start_berth) == json.loads(expected)


def report_on(cluster, name):
    """The pod's first Event and its condition, with what must differ between runs reduced to its form."""
    condition = wait_for(lambda: cluster.condition(name), f"a verdict on {name}")
    event = min(wait_for(lambda: cluster.events(name), f"an Event on {name}"), key=lambda e: e["eventTime"])
    assert event["regarding"].pop("uid") == cluster.pod(name)["metadata"]["uid"]
    assert re.fullmatch(rf"{name}\.[0-9a-f]{{16}}", event["metadata"].pop("name"))
    event["metadata"] = sorted(event["metadata"])
    for fields, key in [
        (event, "eventTime"),
        (event["regarding"], "resourceVersion"),
        (condition, "lastTransitionTime"),
    ]:
        fields[key] = re.sub(r"\d+", "0", fields.get(key, "missing"))
    return [event, condition]


@pytest.mark.usefixtures("berth")
def test_a_repeated_refusal_becomes_a_series_and_a_new_one_a_new_event(cluster):
    cluster.create(make_node("n1"))
    cluster.create(make_pod("a", nodeSelector={"disk": "ssd"}))
    wait_for(lambda: any("0/1 nodes" in event["note"] for event in cluster.events("a")), "the first Event")
    since = cluster.condition("a")["lastTransitionTime"]
    # An edit to the pod always earns it another attempt.
    cluster.kubectl("annotate", "pod", "a", "note=again")
    (repeated,) = wait_for(lambda: [event for event in cluster.events("a") if "series" in event], "a series")
    assert repeated["series"]["count"] == 2

    cluster.create(make_node("n2", labels={"disk": "ssd"}, taints=["dedicated:NoSchedule"]))
    wait_for(lambda: cluster.condition("a")["message"].startswith("0/2 nodes"), "the new message")
    wait_for(lambda: any("0/2 nodes" in event["note"] for event in cluster.events("a")), "the new Event")
    assert sum("0/1 nodes" in event["note"] for event in cluster.events("a")) == 1
    assert cluster.condition("a")["lastTransitionTime"] == since


def test_a_backlog_larger_than_the_cluster_never_overfills_it(cluster, start_berth):
    cluster.api.create_all(make_node(f"n{i}", cpu=10) for i in range(10))
    cluster.api.create_all(make_pod(f"p{i}", cpu=1) for i in range(150))
    berth = start_berth()
    full = {f"n{i}": 10 for i in range(10)}
    wait_for(lambda: all(pod["status"].get("conditions") for pod in cluster.api.list("Pod")), "150 verdicts")
    assert placements(cluster) == full | {None: 50}

    for pod in cluster.api.list("Pod", fieldSelector="spec.nodeName=n3"):
        cluster.api.delete("Pod", pod["metadata"]["name"])
    wait_for(lambda: metric(berth, "scheduler_pending_pods") == 40 and placements(cluster)[None] <= 40)
    assert placements(cluster) == full | {None: 40}


def test_every_page_of_a_list_is_read_before_the_first_decision(cluster, start_berth):
    cluster.create(make_node("n1", pods=1050), make_pod("a-first-in-the-list"))
    cluster.api.create_all(make_pod(f"p{i}", node="n1") for i in range(1050))
    berth = start_berth()
    assert "1 Too many pods" in cluster.wait_pending("a-first-in-the-list")
    assert metric(berth, "scheduler_cache_size", type="pods") == 1050
    # One request, where the reset would make a thousand.
    cluster.kubectl("delete", "--raw", "/api/v1/namespaces/default/pods?gracePeriodSeconds=0")
