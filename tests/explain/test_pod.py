"""`berth explain`, from files."""

import json
import random

import pytest

from scheduler.engine.binding.decision_record import ANNOTATION
from tests.support import make_container, make_deployment, make_node, make_pod
from tests.support.commands import JSON, get_suggested_steps
from tests.support.engine import ZONE, away_from, expression, manifest, near, node_terms, pod_term, spread
from tests.support.gangs import LABEL, make_group
from tests.support.storage import DRIVER, make_claim, make_class, make_csi_node, make_volume, mounts

PORT = [make_container(ports=[{"containerPort": 80, "hostPort": 80}])]
DISK = [{"name": "d", "gcePersistentDisk": {"pdName": "d1"}}]
WEB = {"app": "web"}


def test_every_rule_is_listed_and_not_only_the_first(run):
    cluster = [make_node("n1", taints=["gpu=yes:NoSchedule"]), make_pod("there", cpu="2500m", node="n1")]
    answer = run("explain", "p", cluster, [make_pod("p", cpu=2, nodeSelector={"disk": "ssd"})], *JSON).json
    (rejection,) = answer["rejections"]
    assert [(rule["plugin"], rule["detail"]) for rule in rejection["rules"]] == [
        ("TaintToleration", "has the taint gpu=yes:NoSchedule"),
        ("NodeAffinity", "needs disk=ssd, has no such label"),
        ("NodeResourcesFit", "needs 2 CPU, 1.5 free"),
    ]
    assert answer["changes"][0] == {
        "steps": [
            "lower the CPU request to 1.5",
            "tolerate gpu=yes:NoSchedule",
            "drop disk=ssd from the nodeSelector",
        ],
        "node": "n1",
    }


# The node, the pod on it, the Pending pod, the detail, and a change.
CASES = [
    ({"unschedulable": True}, {}, {}, "is cordoned", "uncordon n1"),
    ({"pods": 1}, {}, {}, "holds 1 of 1 pods", "add a node like n1"),
    ({}, {"memory": "1001Mi"}, {"memory": "16Gi"}, "needs 16Gi memory, 15.02Gi free", "request to 15Gi"),
    ({}, {"memory": 1}, {"memory": "16Gi"}, "17179869184 memory, 17179869183 free", "request to 15.75Gi"),
    ({}, {"containers": PORT}, {"containers": PORT}, "80/TCP is held by pod default/there", "hostPort"),
    (
        {},
        {"volumes": DISK},
        {"volumes": DISK},
        "disk d1 is in use by pod default/there",
        "add a node like n1",
    ),
    (
        {"labels": {"disk": "hdd"}},
        {},
        {"affinity": node_terms({"matchExpressions": [expression("disk", "In", "nvme", "ssd")]})},
        "needs disk in (nvme,ssd), has hdd",
        "label n1 disk=nvme",
    ),
    (
        {"zone": "a"},
        {"labels": WEB},
        {"affinity": away_from(pod_term("web", ZONE))},
        "pod default/there in zone a matches this pod's anti-affinity",
        "make the pod anti-affinity preferred",
    ),
    (
        {},
        {"affinity": away_from(pod_term("web"))},
        {"labels": WEB},
        "pod default/there on it has anti-affinity to this pod",
        "add a node like n1",
    ),
    ({}, {}, {"affinity": near(pod_term("db"))}, "no pod with app=db is on it", "affinity preferred"),
    (
        {"zone": "a"},
        {"labels": WEB},
        {"labels": WEB, "topologySpreadConstraints": [spread("web", minDomains=2)]},
        "zone a has 1 pod with app=web, minDomains is not met, and maxSkew is 1",
        "to ScheduleAnyway",
    ),
    ({}, {}, {"topologySpreadConstraints": [spread("web")]}, f"has no label {ZONE}", "to ScheduleAnyway"),
]


@pytest.mark.parametrize(("node", "there", "pod", "detail", "change"), CASES, ids=[case[3] for case in CASES])
def test_each_filter_gives_its_facts_and_a_way_out(run, node, there, pod, detail, change):
    objects = [make_node("n1", **node), make_pod("there", node="n1", **there), make_pod("p", **pod)]
    why, _, ways = run("explain", "p", objects).words.partition("It would fit if you")
    assert detail in why
    assert change in ways


def test_volume_rules_name_the_claim_and_the_numbers(run):
    objects = [
        make_node("n1", zone="a"),
        make_csi_node("n1", {DRIVER: 0}),
        make_class("local"),
        make_claim("new", "local", 5),
        make_volume("far", node="n2", source={"csi": {"driver": DRIVER, "volumeHandle": "far"}}),
        make_claim("old", volume="far"),
        make_volume("zoned", metadata={"labels": {ZONE: "b"}}),
        make_claim("zonal", volume="zoned"),
        make_pod("p", volumes=mounts("new", "old", "zonal")),
    ]
    (rejection,) = run("explain", "p", objects, *JSON).json["rejections"]
    details = [rule["detail"] for rule in rejection["rules"]]
    assert details[0].startswith(f"has 0 of 0 {DRIVER} volumes attached")
    assert details[1:] == [
        "the volume of claim old needs kubernetes.io/hostname=n2",
        "has no volume for claim new (5Gi, class local)",
        f"its volumes need {ZONE}=b",
    ]


def test_a_pod_that_fits_but_was_never_tried_points_at_its_scheduler(run):
    pod = make_pod("p", metadata={"resourceVersion": "1"}, schedulerName="bert")
    assert "Is one named bert running?" in run("explain", "p", [make_node("n1"), pod]).words


def test_a_change_that_would_not_be_enough_is_not_offered(run):
    claim = [{"name": "d", "persistentVolumeClaim": {"claimName": "absent"}}]
    result = run("explain", "p", [make_node("n1"), make_pod("p", cpu=5, volumes=claim)])
    assert 'Any node: persistentvolumeclaim "absent" not found' in result.out
    assert "needs 5 CPU, 4 free" in result.out
    assert "No small change makes it fit." in result.out


def test_victims_are_named_and_trials_leave_no_trace(run):
    there = [make_pod(f"p{n}", cpu=2, node="n1", priority=n) for n in (1, 2)]
    answer = run("explain", "p", [make_node("n1"), *there, make_pod("p", cpu=2, priority=5)], *JSON).json
    assert get_suggested_steps(answer) == [["add a node like n1"]]
    assert answer["victims"] == [{"namespace": "default", "name": "p1", "node": "n1", "wholeGang": None}]


def test_a_nominated_pod_holds_its_room(run):
    stored = {"resourceVersion": "1"}
    rival = make_pod("rival", cpu=3, priority=9, metadata=stored, status={"nominatedNodeName": "n1"})
    objects = [make_node("n1"), rival, make_pod("p", cpu=2, metadata=stored)]
    assert "needs 2 CPU, 1 free beside nominated pods" in run("explain", "p", objects).out


def test_many_nodes_fit_on_a_screen(run, write):
    nodes = [
        make_node(
            f"node-{i}",
            cpu=f"{1000 + i}m",
            labels={"rack": f"r{i % 50}"},
            taints=[f"t{i % 9}:NoSchedule"][: i % 2],
        )
        for i in range(600)
    ]
    items = [*nodes, make_pod("p", cpu=2, nodeSelector={"rack": "r0"})]
    path = write(json.dumps({"apiVersion": "v1", "kind": "List", "items": items}))
    lines = run("explain", "p", "-f", path).out.splitlines()
    assert len(lines) <= 40
    assert max(map(len, lines)) <= 80
    assert lines[lines.index("Nearest misses") + 1] == "  node-550  needs 2 CPU, 1.55 free"
    assert (
        sum(len(each["nodes"]) for each in run("explain", "p", "-f", path, *JSON).json["rejections"]) == 600
    )


@pytest.mark.parametrize("size", [6, 40])
def test_a_gang_says_how_many_fit_and_what_would_make_room(run, size):
    group = manifest("scheduling.x-k8s.io/v1alpha1", "PodGroup", "train", spec={"minMember": size})
    gang = make_deployment("train", size, cpu=3, labels={"scheduling.x-k8s.io/pod-group": "train"})
    words = run("explain", "train-0", [*(make_node(f"n{i}") for i in range(4)), group, gang]).words
    assert f"Gang: PodGroup default/train: 4 of {size} fit." in words
    assert "needs 3 CPU, 1 free" in words
    assert f"add {size - 4} nodes like n0" in words


def test_a_workloads_pod_is_judged_after_those_before_it(run):
    objects = [make_node("n1"), make_deployment("web", 2, cpu=3)]
    assert run("explain", "web-0", objects, *JSON).json["fitsOn"] == "n1"
    assert "needs 3 CPU, 1 free" in run("explain", "pod/web-1", objects).out


@pytest.mark.parametrize(("nodes", "explained"), [(0, "web-0"), (2, "web-2"), (4, "web-0")])
def test_a_workload_stands_for_its_first_pod_that_would_not_fit(run, nodes, explained):
    objects = [make_node("small", cpu=1), *(make_node(f"n{i}") for i in range(nodes))]
    answer = run("explain", "deploy/web", [*objects, make_deployment("web", 4, cpu=3)], *JSON).json
    assert answer["name"] == explained


def test_a_pod_that_needs_a_later_one_fits(run):
    pods = [make_pod("web", affinity=near(pod_term("cache"))), make_pod("cache", labels={"app": "cache"})]
    assert run("explain", "web", [make_node("n1"), *pods], *JSON).json["fitsOn"] == "n1"


@pytest.mark.parametrize("seed", range(8))
def test_explain_and_simulate_agree_on_which_pods_fit(run, seed):
    rng = random.Random(seed)
    objects = [make_node("n1"), make_node("n2", cpu=5), make_group("g", 3)]
    members = rng.sample(range(8), 3)
    for i in range(8):
        labels = {"app": f"a{i}"} | ({LABEL: "g"} if i in members else {})
        needs = rng.choice([{}, {}, {"affinity": near(pod_term(f"a{rng.randrange(8)}"))}])
        objects.append(make_pod(f"p{i}", cpu=rng.randint(1, 2), labels=labels, **needs))
    placed = {name: bool(node) for name, node in run("simulate", objects, *JSON).nodes.items()}
    assert {name: bool(run("explain", name, objects, *JSON).json["fitsOn"]) for name in placed} == placed


def test_a_preemptor_among_other_new_pods_names_its_victims(run):
    there = [make_node("n1"), make_node("n2", cpu=1), make_pod("low", cpu=4, node="n1")]
    new = [make_pod("first", cpu=1, priority=9), make_pod("p", cpu=2, priority=5), make_pod("later")]
    answer = run("explain", "p", there, new, *JSON).json
    assert answer["victims"] == [{"namespace": "default", "name": "low", "node": "n1", "wholeGang": None}]
    assert answer["notes"] == ["Pods in the files that were placed before it: 1."]


def test_names_as_kubectl_takes_them(run):
    stateful = make_deployment("db", 1, namespace="x") | {"kind": "StatefulSet"}
    objects = [make_node("n1"), make_pod("db", namespace="x"), stateful]
    assert run("-n", "x", "explain", "pod", "db", objects, *JSON).json["name"] == "db"
    assert run("--namespace=x", "explain", "statefulsets.apps/db", objects, *JSON).json["name"] == "db-0"
    assert "no Deployment is named 'db'" in run("explain", "deploy/db", "-n", "x", objects).err


def test_a_gang_that_lacks_members_gets_no_advice_about_room(run):
    objects = [make_node("n1"), make_group("g", 3), make_pod("p", labels={LABEL: "g"})]
    assert run("explain", "p", objects).words.endswith("Gang: PodGroup default/g: 1 of 3 members exist.")


def test_a_gated_pod_is_explained_as_if_let_in(run):
    words = run("explain", "p", [make_node("n1"), make_pod("p", schedulingGates=[{"name": "quota"}])]).words
    assert "is waiting for scheduling gates: [quota]. Once let in, it would fit on n1." in words


def test_what_was_recorded_is_kept_apart_from_what_is_so_now(run):
    record = {"nodes": 9, "feasible": 2, "plugins": ["Old"], "scores": [["n1", [70]], ["n2", [65]]]}
    pod = make_pod("p", cpu=1, node="n1", metadata={"annotations": {ANNOTATION: json.dumps(record)}})
    nodes = [make_node("n1", taints=["a:NoSchedule"]), make_node("n2"), make_node("n3", cpu=8)]
    then, _, now = run("explain", "p", [*nodes, pod]).words.partition("Recomputed now")
    assert "2 of 9 nodes fit. n1 leads by 5 points. PLUGIN n1 n2 Old 70 65" in then
    assert "n1 would not take it: has the taint a:NoSchedule. 2 of 3 nodes fit. n3 leads" in now

    for broken in ("{", json.dumps(record | {"plugins": []})):
        pod["metadata"]["annotations"][ANNOTATION] = broken
        assert "annotation cannot be read" in run("explain", "p", [*nodes, pod]).words


def test_a_pod_that_is_not_there(run):
    objects = [make_node("n1"), make_pod("web", namespace="shop")]
    assert run("explain", "web", objects).err.endswith("in namespace 'default'; try -n shop\n")
    assert "did you mean 'web'" in run("explain", "wbe", "-n", "shop", objects).err
    assert run("explain", "shop/web", objects).code == 0
