"""The volume plugins, and the way from Reserve to the Binding."""

import pytest

from scheduler.engine.effects import BindPod, ReportFailure, SendWrites
from scheduler.model.async_writes import Notice
from tests.support import make_node, make_pod
from tests.support.engine import TERMINATING, ZONE, EngineHarness, bound, edited, with_args
from tests.support.storage import (
    DRIVER,
    SELECTED_NODE,
    affinity,
    bound_pair,
    ephemeral,
    make_attachment,
    make_capacity,
    make_claim,
    make_class,
    make_csi_node,
    make_driver,
    make_volume,
    mounts,
    owned_by,
)

BETA_ZONE = "failure-domain.beta.kubernetes.io/zone"
EBS = {"awsElasticBlockStore": {"volumeID": "aws://x/vol-1"}}
LOCAL, DYNAMIC = make_class("local"), make_class("dynamic", DRIVER)
NO_VOLUME = "node(s) didn't find available persistent volumes to bind"


def bench_with(*objects, **options):
    return EngineHarness(
        make_node("a", zone="x"), make_node("b", zone="y"), LOCAL, DYNAMIC, *objects, **options
    )


def user(*claims, name="p", **fields):
    return make_pod(name, volumes=mounts(*claims), **fields)


def local(name, size=1, **spec):
    """On the node named by its first letter."""
    return make_volume(name, "local", size, node=name[0], **spec)


def limit(count):
    return make_csi_node("a", {DRIVER: count})


@pytest.mark.parametrize(
    ("objects", "nodes"),
    [
        (bound_pair("c"), "ab"),
        (bound_pair("c", node="b"), "b"),
        (bound_pair("c", metadata={"labels": {ZONE: "x"}}), "a"),
        (bound_pair("c", metadata={"labels": {BETA_ZONE: "y__z"}}), "b"),
        ([*bound_pair("c", metadata={"labels": {ZONE: "z"}}), make_node("n")], "n"),
        ([make_claim("c", "local", 2), local("a", 1), local("b", 2)], "b"),
        ([make_claim("c", "local"), local("a", volumeMode="Block"), local("b")], "b"),
        ([make_claim("c", "local"), local("a", accessModes=["ReadOnlyMany"]), local("b")], "b"),
        ([make_claim("c", "local"), local("a", metadata=TERMINATING), local("b")], "b"),
        (
            [
                make_claim("c", "local"),
                local("a", claimRef={"namespace": "default", "name": "c"}),
                local("b"),
            ],
            "a",
        ),
        (
            [make_claim("c", "local"), local("a", claimRef={"namespace": "other", "name": "c"}), local("b")],
            "b",
        ),
        ([make_claim("c", "dynamic"), make_class("dynamic", DRIVER, topology={ZONE: ["y"]})], "b"),
        ([make_claim("c", "dynamic", metadata={"annotations": {SELECTED_NODE: "a"}})], "a"),
        (
            [
                make_claim("c", "dynamic", 5),
                make_driver(storageCapacity=True),
                make_capacity("x", "dynamic", {ZONE: "x"}, capacity="9Gi", maximumVolumeSize="4Gi"),
                make_capacity("y", "dynamic", {ZONE: "y"}, capacity="5Gi"),
            ],
            "b",
        ),
        ([*bound_pair("c"), *bound_pair("d"), limit(1), user("d", node="a")], "b"),
        ([*bound_pair("c"), limit(1), user("c", node="a")], "ab"),
        ([*bound_pair("c"), *bound_pair("d"), limit(1), make_attachment("t", "d", "a")], "b"),
        ([make_claim("c", "dynamic"), limit(0)], "b"),
        ([*bound_pair("c", source=EBS), make_csi_node("a", {"ebs.csi.aws.com": 0})], "b"),
        (
            [
                *bound_pair("c", source=EBS, nodeAffinity=affinity(BETA_ZONE, "x")),
                *(make_node(name, labels={"topology.ebs.csi.aws.com/zone": "x"}) for name in "ab"),
                make_csi_node("a", {}, migrated=["kubernetes.io/aws-ebs"]),
            ],
            "a",
        ),
    ],
)
def test_where_a_claim_lets_a_pod_go(objects, nodes):
    assert bench_with(*objects).feasible(user("c")) == list(nodes)


@pytest.mark.parametrize(
    ("objects", "reason"),
    [
        ([], 'persistentvolumeclaim "c" not found'),
        ([make_claim("c", "unknown")], "pod has unbound immediate PersistentVolumeClaims"),
        ([make_claim("c", "local", metadata=TERMINATING)], 'persistentvolumeclaim "c" is being deleted'),
        ([make_claim("c", volume="v")], 'persistentvolume "v" not found'),
        ([make_claim("c", "local")], f"2 {NO_VOLUME}"),
        ([make_claim("c", "dynamic"), make_driver(storageCapacity=True)], "did not have enough free storage"),
        (
            [
                *bound_pair("v"),
                make_claim("c", volume="v", accessModes=["ReadWriteOncePod"]),
                user("c", node="a"),
            ],
            "ReadWriteOncePod access mode already in-use by another pod",
        ),
    ],
)
def test_why_a_claim_keeps_a_pod_pending(objects, reason):
    assert bench_with(*objects).reasons(user("c")).endswith(reason)


@pytest.mark.parametrize(
    ("kind", "source", "shared_read_only"),
    [
        ("awsElasticBlockStore", {"volumeID": "v"}, False),
        ("gcePersistentDisk", {"pdName": "v"}, True),
        ("iscsi", {"iqn": "v"}, True),
        ("rbd", {"image": "v", "monitors": ["m"]}, True),
    ],
)
@pytest.mark.parametrize("modes", [(True, True), (True, False), (False, True)])
def test_disk_conflicts(kind, source, shared_read_only, modes):
    old, new = (make_pod("p", volumes=[{"name": "v", kind: source | {"readOnly": mode}}]) for mode in modes)
    assert ("a" in bench_with(bound(old, "a")).feasible(new)) == (shared_read_only and all(modes))


def test_an_ephemeral_claim_must_belong_to_the_pod():
    harness, pod = bench_with(), make_pod("p", volumes=[ephemeral("v", "dynamic")])
    assert harness.reasons(pod).startswith("waiting for ephemeral volume controller")
    harness.put(make_claim("p-v", "dynamic"))
    assert harness.reasons(pod).endswith("(pod is not owner)")
    harness.put(make_claim("p-v", "dynamic", metadata=owned_by(pod)))
    assert harness.feasible(pod) == ["a", "b"]


def test_preemption_frees_an_attachment_only_with_its_last_user():
    users = [user("d", name=name, node="a") for name in ("one", "two")]
    harness = EngineHarness(
        make_node("a"), limit(1), *bound_pair("c"), *bound_pair("d"), *users, make_pod("x", node="a")
    )
    victims = harness.decide(user("c", priority=1)).preemption.victims
    assert sorted(victim.name for victim in victims) == ["one", "two"]


def written(effects):
    return [w.path.rpartition("/")[2] for e in effects if isinstance(e, SendWrites) for w in e.writes]


def test_claims_get_the_smallest_volumes_and_the_pod_waits_for_all():
    claims = [make_claim("big", "local", 5), make_claim("small", "local", 1)]
    harness = bench_with(*claims, local("a9", 9), local("a5", 5), local("a6", 6), local("b9", 9))
    harness.put(user("big", "small"))
    assert written(harness.run()) == ["a5", "a6"]
    for claim, volume, outcomes in (("small", "a5", []), ("big", "a6", [("p", "a")])):
        harness.put(make_claim(claim, "local", volume=volume))
        harness.wait(0.1)
        assert harness.outcomes() == outcomes


@pytest.mark.parametrize("ending", ["deleted", "bound by hand", "timed out"])
def test_a_promised_volume_is_nobody_elses_until_the_pod_stops_waiting(ending):
    first = user("c")
    profile = with_args(VolumeBinding={"bindTimeoutSeconds": 30})
    harness = bench_with(
        make_claim("c", "local"), make_claim("d", "local"), local("a"), first, profile=profile
    )
    assert written(harness.run()) == ["a"]
    harness.put(user("d", name="q"))
    assert harness.outcomes() == [("q", None)]
    if ending == "deleted":
        harness.delete(first)
    elif ending == "bound by hand":
        harness.put(bound(first, "a"))
    harness.wait(30)
    assert [effect.pod.name for effect in harness.run() if isinstance(effect, SendWrites)] == ["q"]


def test_pods_that_share_a_claim_go_to_one_node_with_one_write():
    harness = bench_with(make_claim("c", "dynamic"), user("c"), user("c", name="q"))
    effect, *notices = harness.run()
    assert [(type(each), each.pod.name) for each in notices] == [(Notice, "p"), (Notice, "q")]
    node = effect.writes[0].body["metadata"]["annotations"][SELECTED_NODE]
    harness.put(*bound_pair("c", node=node))
    harness.wait(0.1)
    assert harness.outcomes() == [("p", node), ("q", node)]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (edited(local("a"), metadata={"resourceVersion": "9"}), 'ClaimRef got reset for pv "a"'),
        (make_claim("c", "local", volume="b"), 'pv "b" node affinity doesn\'t match node "a"'),
        (make_claim("c", "local", metadata={"uid": "new"}), 'persistentvolumeclaim "c" not found'),
    ],
)
def test_a_binding_that_goes_wrong(change, message):
    harness = bench_with(make_claim("c", "local"), local("a"), local("b", volumeMode="Block"), user("c"))
    harness.run()
    harness.put(change)
    harness.wait(0.1)
    (report,) = (effect for effect in harness.run() if isinstance(effect, ReportFailure | BindPod))
    assert report.message == f'running PreBind plugin "VolumeBinding": binding volumes: {message}'


def test_a_volume_that_changed_while_it_was_claimed_is_matched_as_it_is_now():
    harness = bench_with(make_claim("c", "local", 5), local("a", 1))
    assert harness.feasible(user("c")) == []
    harness.put(local("a", 5, claimRef={"namespace": "default", "name": "other"}), local("a", 5))
    assert harness.feasible(user("c")) == ["a"]


def test_a_pod_that_waits_for_a_provisioner_gets_one_event_for_each_wait():
    def notices():
        return [effect for effect in harness.run() if isinstance(effect, Notice)]

    claims = make_claim("c", "dynamic"), make_claim("d", "local")
    harness = bench_with(
        *claims, local("a"), user("c", "d"), profile=with_args(VolumeBinding={"bindTimeoutSeconds": 9})
    )
    (notice,) = notices()
    assert (notice.regarding["kind"], notice.regarding["name"], notice.reason) == (
        "Pod",
        "p",
        "WaitingForVolume",
    )
    assert notice.message == f'waiting on node a for {DRIVER} to provision a volume for PVC "c"'
    harness.wait(5)
    assert notices() == []
    harness.wait(5)
    harness.wait(5)
    assert len(notices()) == 1
