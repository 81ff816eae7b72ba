"""Pods that wait for a scheduler, a leader or a volume, and not for a node."""

import json

import pytest

from scheduler.config.registry import Registry
from scheduler.explain.causes.classifier import PendingClassifier
from scheduler.explain.pod import explain_existing_pod
from scheduler.manifests.cluster_snapshot import ClusterSnapshot
from scheduler.manifests.profiles import load_profiles_from_snapshot
from scheduler.manifests.schedulers import list_schedulers
from scheduler.manifests.sources.files import ManifestReader
from scheduler.model.gangs import GROUP_LABEL
from scheduler.simulation.driver import Simulation
from tests.support import make_node, make_pod
from tests.support.engine import edited, manifest, named
from tests.support.fake_lists import serving
from tests.support.gangs import make_group
from tests.support.schedulers import (
    NOW,
    POOL,
    make_lease,
    make_pending_pod,
    make_pooled_nodes,
    make_read_record,
    make_release,
    make_running_pod,
    mark_stored,
)
from tests.support.storage import DRIVER, SELECTED_NODE, make_claim, make_class, make_volume, mounts

OWN, STOCK = "ops/berth-batch", "kube-system/kube-scheduler"
LEASES = "/apis/coordination.k8s.io/v1"


@pytest.fixture
def explain(run):
    return lambda *objects, output="json": run("explain", "p", [*make_pooled_nodes(), *objects], "-o", output)


@pytest.fixture
def cause(explain):
    return lambda *objects: (explain(*objects).json["standstill"] or {}).get("cause")


def load_snapshot(objects):
    reader = ManifestReader()
    reader.parse_data(json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}).encode(), "test")
    snapshot = ClusterSnapshot(reader.manifests)
    return snapshot, load_profiles_from_snapshot(snapshot, lambda pool: Registry(node_pool=pool), None)


@pytest.mark.parametrize(
    "pod", [make_pending_pod("bacth", cpu=8, age=1), make_pod("p", cpu=8, schedulerName="bacth")]
)
def test_a_mistyped_scheduler_is_the_headline_and_the_pool_is_not_blamed(explain, pod):
    words = explain(make_release(nodePool=POOL), pod, output="text").words
    assert words.startswith(
        "Pod default/p is Pending: nothing in the cluster shows a scheduler named 'bacth'"
    )
    assert "did you mean batch?" in words
    assert "- set schedulerName to batch Once a scheduler takes it, it would fit on big." in words
    assert "taint" not in words


def test_judging_a_pod_as_it_was_meant_leaves_the_simulation_as_it_was():
    snapshot, profiles = load_snapshot(
        [*make_pooled_nodes(), make_release(nodePool=POOL), make_pending_pod("bacth", cpu=8)]
    )
    simulation, pod = Simulation(snapshot, profiles), snapshot.pods["default/p"]
    assert explain_existing_pod(PendingClassifier(snapshot, simulation), pod).fits_on == "big"
    assert simulation.engine.decide(pod).node is None


STATIC = {
    "ownerReferences": [{"apiVersion": "v1", "kind": "Node", "name": "n", "uid": "n", "controller": True}]
}


@pytest.mark.parametrize(
    ("objects", "expected"),
    [
        ([make_read_record(), make_pending_pod("yunikorn", age=1)], "noScheduler"),
        (
            [make_read_record(), make_pending_pod("yunikorn"), make_running_pod("yunikorn", 90_000)],
            "noScheduler",
        ),
        (
            [
                make_read_record(),
                make_pending_pod("yunikorn"),
                make_running_pod("yunikorn", 60, metadata=STATIC),
            ],
            "noScheduler",
        ),
        ([make_read_record(), make_pending_pod("yunikorn"), make_running_pod("yunikorn", 60)], None),
        ([make_read_record(), make_pending_pod("yunikorn", refused=500)], None),
        (
            [
                make_read_record(),
                make_pending_pod("yunikorn"),
                make_pending_pod("yunikorn", "q", refused=500),
            ],
            None,
        ),
        ([make_read_record(), make_pending_pod("volcano"), make_lease("volcano-system/volcano")], None),
        ([make_read_record(), make_pending_pod("default-scheduler")], None),
        ([make_pending_pod("yunikorn")], None),
        # Some scheduler may be out of sight, so only time tells.
        ([make_read_record(hasLeases=False), make_pending_pod("yunikorn", age=1)], None),
        ([make_read_record(hasReleases=False), make_pending_pod("yunikorn", age=1)], None),
        ([make_read_record(), make_lease("kube-system/berth"), make_pending_pod("second", age=1)], None),
        ([make_read_record(), make_lease("kube-system/berth"), make_pending_pod("second")], "noScheduler"),
    ],
)
def test_only_a_name_with_no_sign_of_life_is_unserved(cause, objects, expected):
    assert cause(*objects) == expected


@pytest.mark.parametrize(
    ("objects", "expected"),
    [
        ([make_read_record(), make_lease(OWN)], None),
        ([make_read_record(), make_lease(OWN, 60)], "noLeader"),
        ([make_read_record(), make_lease(OWN, holder="")], "noLeader"),
        ([make_read_record(absentLeases=[OWN])], "noLeader"),
        ([make_read_record(hasLeases=False)], None),
        ([make_lease(OWN, 60)], None),
        # The holder's clock is slow, is fast, or is all there is.
        ([make_read_record(), make_lease(OWN, 1, by_holder=900)], None),
        ([make_read_record(), make_lease(OWN, 60, by_holder=-900)], "noLeader"),
        ([make_read_record(), make_lease(OWN, None, by_holder=60)], None),
        ([make_read_record(), make_lease(OWN, None, by_holder=900)], "noLeader"),
        # Something else serves the name.
        ([make_read_record(), make_lease(OWN, 300), make_lease("kube-system/berth-batch")], None),
        ([make_read_record(), make_lease(OWN, 300), make_running_pod("batch", 20)], None),
        ([make_read_record(), make_lease(OWN, 300), make_running_pod("batch", 400)], "noLeader"),
        ([make_read_record(), make_lease(OWN, 300), make_pending_pod("batch", "q", refused=20)], None),
        ([make_read_record(), make_lease(OWN, 300), make_pending_pod("batch", "q", refused=400)], "noLeader"),
    ],
)
def test_only_a_lease_that_is_seen_to_have_lapsed_means_no_leader(cause, objects, expected):
    assert cause(make_release(), make_pending_pod("batch"), *objects) == expected


def test_the_headline_names_the_release_and_its_lease(explain, cause):
    words = explain(
        make_read_record(), make_release(), make_lease(OWN, 300), make_pending_pod("batch"), output="text"
    ).words
    assert words.startswith(
        "Pod default/p is Pending: its scheduler, release batch in namespace ops, has no leader: "
        "Lease ops/berth-batch was last renewed 5m ago."
    )
    assert "Once there is a leader, it would fit on small." in words
    unelected = make_release(config={"leaderElection": {"leaderElect": False}})
    assert cause(make_read_record(), unelected, make_lease(OWN, 300), make_pending_pod("batch")) is None
    assert (
        cause(make_read_record(), make_lease(STOCK, 300), make_pending_pod("default-scheduler")) == "noLeader"
    )


def test_the_schedulers_of_a_cluster():
    extra = mark_stored(manifest("berth.dev/v1alpha1", "SchedulerProfile", "dense", namespace=None, spec={}))
    others = [
        make_lease("v/volcano"),
        make_lease("x/cert-manager"),
        make_lease("x/old-scheduler", 9000),
        make_pending_pod("volcano"),
    ]
    snapshot, profiles = load_snapshot(
        [
            make_read_record(),
            make_release(nodePool=POOL, leaseName="own"),
            edited(extra, metadata={"labels": {"berth.dev/release": "batch"}}),
            make_lease("ops/own"),
            *others,
        ]
    )
    assert [(s.names, s.source, s.lease, s.leader, s.state) for s in list_schedulers(snapshot, profiles)] == [
        (["batch", "dense"], "release batch in namespace ops", "ops/own", "replica-1", "leading"),
        (["default-scheduler"], "kube-scheduler", "", "", "unknown"),
        (["volcano"], "Lease v/volcano", "v/volcano", "replica-1", "leading"),
    ]
    assert (snapshot.read_at, profiles.node_pools) == (NOW, [POOL])


def make_pending_gang(scheduler, size=2):
    group = make_group("g", size)
    return [group, *(make_pending_pod(scheduler, name, labels={GROUP_LABEL: "g"}) for name in "pq")]


def test_a_gang_whose_scheduler_ignores_it(explain, cause):
    standstill = explain(make_read_record(), make_release(), *make_pending_gang("default-scheduler")).json[
        "standstill"
    ]
    assert "PodGroup default/g, but kube-scheduler as shipped ignores PodGroups" in standstill["text"]
    assert standstill["remedy"] == "set the gang's schedulerName to batch"
    without = make_release(profile={"plugins": {"multiPoint": {"disabled": named("Coscheduling")}}})
    assert cause(make_read_record(), without, *make_pending_gang("batch")) == "gangIgnored"
    assert cause(make_read_record(), make_release(), *make_pending_gang("batch")) is None
    assert cause(make_read_record(), *make_pending_gang("default-scheduler", size=1)) is None
    assert (
        cause(make_read_record(), make_release("default-scheduler"), *make_pending_gang("default-scheduler"))
        is None
    )
    assert (
        cause(make_read_record(), make_lease("kube-system/berth"), *make_pending_gang("default-scheduler"))
        is None
    )
    assert cause(*make_pending_gang("default-scheduler")) is None


def test_a_snapshot_keeps_the_time_and_the_leases(run, write):
    lists = {
        "/api/v1/nodes": [mark_stored(make_node("n"))],
        "/api/v1/pods": [make_pending_pod("default-scheduler")],
    }
    # It is by the real clock, which the server's Date header gives.
    lists[f"{LEASES}/leases"] = [make_lease(STOCK, NOW - 1_000_000_000, by_holder=-(10**9))]
    with serving(lists) as kubeconfig:
        snapshot = run("snapshot", "--kubeconfig", write(json.dumps(kubeconfig), "config")).out
    assert "managedFields" not in snapshot
    standstill = run("explain", "p", "-f", write(snapshot), "-o", "json").json["standstill"]
    assert standstill["cause"] == "noLeader"


@pytest.mark.parametrize(("by_name", "expected"), [(403, None), (404, "noLeader")])
def test_a_user_who_may_not_list_leases_or_read_the_configuration(run, write, by_name, expected):
    def deployment(name, *flags):
        container = {"args": ["run", f"--release={name}", f"--node-pool={POOL}", *flags]}
        spec = {"template": {"spec": {"containers": [container]}}}
        return manifest("apps/v1", "Deployment", name, namespace="ops", spec=spec)

    lists = {
        "/api/v1/nodes": list(map(mark_stored, make_pooled_nodes())),
        "/api/v1/pods": [make_pending_pod("berth", cpu=8), make_pending_pod("hidden", "q", cpu=8)],
        "/apis/apps/v1/deployments": [deployment("hidden", "--config=/etc/x.yaml"), deployment("berth")],
        f"{LEASES}/leases": 403,
        f"{LEASES}/namespaces/ops/leases/berth": by_name,
    }
    with serving(lists) as kubeconfig:
        path = write(json.dumps(kubeconfig), "config")
        first, second = run("explain", "p", "q", "--kubeconfig", path, "-o", "json").json["items"]
    assert (first["standstill"] or {}).get("cause") == expected
    assert (second["standstill"], second["fitsOn"]) == (None, "big")
    assert "it could not be read" in second["warnings"][0]


@pytest.mark.parametrize("text", ["", "[]", '{"readAt": "noon"}'])
def test_a_record_that_cannot_be_read_is_bad_input(explain, text):
    result = explain(make_read_record() | {"data": {"read.json": text}}, make_pending_pod("berth"))
    assert (result.code, "ConfigMap default/read" in result.err) == (2, True)


def test_a_lease_that_cannot_be_read_proves_nothing_and_is_named(explain):
    odd = edited(make_lease(OWN, 300), spec={"leaseDurationSeconds": "15"})
    result = explain(make_read_record(), make_release(), odd, make_pending_pod("batch")).json
    assert result["standstill"] is None
    assert any(note.startswith(f"Lease {OWN} cannot be read") for note in result["notes"])


def make_provisioning_cluster(node="small", **pod):
    claim = make_claim("data", "fast", metadata={"annotations": {SELECTED_NODE: node}})
    return [
        make_class("fast", DRIVER),
        mark_stored(claim),
        make_pending_pod("berth", age=20, volumes=mounts("data"), **pod),
    ]


def test_a_pod_that_waits_for_its_provisioner_has_not_timed_out(explain, run):
    words = explain(*make_provisioning_cluster(), output="wide").words
    assert words.startswith(
        f"Pod default/p is Pending: it waits on small for {DRIVER} to provision a volume for claim data."
    )
    assert "timeout" not in words
    assert run("simulate", [*make_pooled_nodes(), *make_provisioning_cluster()], "-o", "json").nodes == {
        "p": "small"
    }


def test_a_pod_that_waits_for_a_chosen_volume_to_be_bound_has_not_timed_out(explain):
    reference = {"namespace": "default", "name": "data", "uid": "uid-data"}
    objects = [
        make_class("local"),
        make_volume("v", "local", claimRef=reference),
        make_claim("data", "local"),
    ]
    result = explain(*map(mark_stored, objects), make_pending_pod("berth", volumes=mounts("data"))).json
    assert (result["fitsOn"], result["message"]) == ("small", "")


def test_a_provisioner_is_not_blamed_if_the_node_no_longer_fits(explain):
    result = explain(*make_provisioning_cluster(cpu=8)).json
    assert result["standstill"] is None
    details = [rule["detail"] for each in result["rejections"] for rule in each["rules"]]
    assert (
        "has no volume for claim data (1Gi, class fast): its volume is being provisioned for small" in details
    )


def test_a_claim_whose_class_is_missing_or_immediate(explain, cause):
    pod, claim = make_pending_pod("berth", volumes=mounts("data")), mark_stored(make_claim("data", "fsat"))
    assert explain(pod, claim, make_class("fast", DRIVER)).json["standstill"] == {
        "cause": "provisioning",
        "text": "Its claim data names StorageClass fsat, which does not exist; did you mean fast?",
        "remedy": "make the claim again with storageClassName fast",
    }
    assert cause(pod, claim, make_volume("by-hand", "fsat")) is None
    assert (
        cause(
            pod,
            claim,
            make_read_record(hasLeases=False, denied=["storageclasses.storage.k8s.io"]),
            make_release("berth"),
        )
        is None
    )
    immediate = explain(pod, claim, make_class("fsat", DRIVER, mode="Immediate")).json["standstill"]
    assert immediate["text"] == f"It waits for {DRIVER} to provision a volume for claim data."


@pytest.mark.parametrize(
    ("volume", "why"),
    [
        (make_volume("v", "local", 4, node="small"), "volume v is too small (4Gi)"),
        (make_volume("v", "local", 5, node="big"), "volume v would do, but is on big"),
        (
            make_volume("v", "local", 5, claimRef={"namespace": "db", "name": "x"}),
            "volume v is taken by claim db/x",
        ),
        (
            make_volume("v", "local", 5, claimRef={"namespace": "default", "name": "data", "uid": "old"}),
            "volume v still belongs to a deleted claim of that name",
        ),
        (
            make_volume("v", "local", 5, accessModes=["ReadOnlyMany"], volumeMode="Block"),
            "volume v is not ReadWriteOnce and has volumeMode Block",
        ),
    ],
)
def test_the_volume_that_nearly_matched_is_named(explain, volume, why):
    worse = make_volume("worse", "local", 1, node="big", accessModes=["ReadOnlyMany"])
    pod = make_pod("p", volumes=mounts("data"))
    result = explain(make_class("local"), volume, worse, make_claim("data", "local", 5), pod).json
    (rules,) = (each["rules"] for each in result["rejections"] if each["nodes"] == ["small"])
    assert [rule["detail"] for rule in rules] == [f"has no volume for claim data (5Gi, class local): {why}"]
