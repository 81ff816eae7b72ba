"""`explain` for pods that claim devices."""

import pytest

from tests.support import make_deployment, make_node, make_pod
from tests.support.commands import JSON, get_suggested_steps
from tests.support.devices import (
    attribute,
    choice,
    from_template,
    gpus,
    make_claim_template,
    make_device_class,
    make_resource_claim,
    make_slice,
)
from tests.support.gangs import make_gang
from tests.support.gpu_cluster import (
    MEMORY,
    PREEMPTING,
    make_allocated_claim_and_pod,
    make_claim_and_pod,
    make_claiming_pod,
    make_gpu_cluster,
)
from tests.support.movable_pods import make_owned_metadata

ONE = make_claim_template("one")
TEMPLATED = {"resourceClaims": from_template("one")}


def test_each_node_has_its_counts_and_each_change_would_do(run):
    listed = gpus(3, capacity={"memory": "80Gi"}) + gpus(5, start=3, capacity={"memory": "16Gi"})
    objects = [make_device_class(), make_node("n0"), make_slice("n0", listed), make_node("bare")]
    objects += [
        *make_allocated_claim_and_pod("a", "n0"),
        *make_allocated_claim_and_pod("b", "n0", "gpu-1"),
        *make_allocated_claim_and_pod("c", "n0", "gpu-7"),
    ]
    result = run("explain", "p", objects, make_claim_and_pod("p", choice(2, MEMORY)), *JSON)
    assert [(each["nodes"], each["rules"][0]["detail"]) for each in result.json["rejections"]] == [
        (["n0"], f"needs 2 of class gpu matching {MEMORY}; 8 on the node, 3 match, 1 free"),
        (["bare"], f"needs 2 of class gpu matching {MEMORY}; 0 on the node, 0 match, 0 free"),
    ]
    assert get_suggested_steps(result.json) == [["add a node like n0"]]


def test_no_change_is_offered_that_leaves_the_devices_lacking(run):
    objects = [
        *make_gpu_cluster(1),
        make_node("tainted", taints=["a:NoSchedule"]),
        make_pod("x", node="n0", cpu=3),
    ]
    assert (
        get_suggested_steps(
            run("explain", "p", objects, make_claim_and_pod("p", choice(2), cpu=2), *JSON).json
        )
        == []
    )


def test_a_pod_moves_with_its_claim_unless_another_pod_shares_that(run):
    objects = [
        *make_gpu_cluster(2, 1),
        *make_allocated_claim_and_pod("a", "n0", metadata=make_owned_metadata("a")),
        *make_claim_and_pod("p", choice(2)),
    ]
    assert get_suggested_steps(run("explain", "p", objects, *JSON).json)[0] == [
        "move default/a from n0 to n1"
    ]
    objects.append(make_claiming_pod("b", "a", node="n0", metadata=make_owned_metadata("b")))
    assert get_suggested_steps(run("explain", "p", objects, *JSON).json) == [["add a node like n0"]]


def test_the_node_to_copy_is_one_with_the_devices(run):
    bare = [make_node(f"a{i}", cpu=4 + i) for i in range(8)]
    full = [make_pod(f"x{i}", node=f"a{i}", cpu=4 + i) for i in range(8)]
    objects = [
        *make_gpu_cluster(1),
        *make_allocated_claim_and_pod("a", "n0", cpu=4),
        *bare,
        *full,
        *make_claim_and_pod("p", cpu=1),
    ]
    assert ["add a node like n0"] in get_suggested_steps(run("explain", "p", objects, *JSON).json)


def mark_deleted(claim):
    return claim | {"metadata": claim["metadata"] | {"deletionTimestamp": "2030-01-01T00:00:00Z"}}


@pytest.mark.parametrize(
    ("objects", "words"),
    [
        ([make_claiming_pod("p")], 'Any node: could not find ResourceClaim "default/p"'),
        (
            [make_claiming_pod("p"), mark_deleted(make_resource_claim("p"))],
            'Any node: resourceclaim "p" is being deleted',
        ),
        ([make_pod("p", **TEMPLATED)], "There is no ResourceClaimTemplate default/one"),
    ],
)
def test_a_claim_that_is_not_ready_is_named(run, objects, words):
    text = run("explain", "p", make_gpu_cluster(1), objects).words
    assert text.startswith("Pod default/p is Pending: it is not tried until its resource claims are ready.")
    assert words in text
    assert "Preemption" not in text


def test_a_clusters_pod_is_told_that_its_claim_is_not_made_yet(run):
    stored = make_pod("p", metadata={"resourceVersion": "1"}, **TEMPLATED)
    assert run("explain", "p", make_gpu_cluster(1), [ONE, stored]).words.startswith(
        'Pod default/p is waiting for the claim controller to make its claim "c0" from one. '
        "Once let in, it would fit on n0."
    )
    new = run("explain", "p", make_gpu_cluster(1), [ONE, make_pod("p", **TEMPLATED)], *JSON).json
    assert (new["message"], new["fitsOn"], new["devices"][0]["device"]) == ("", "n0", "gpu-0")


def test_a_missing_class_is_named(run):
    result = run("explain", "p", make_gpu_cluster(1), make_claim_and_pod("p", choice(of="tpu")), *JSON)
    assert [rule["message"] for rule in result.json["refusals"]] == [
        "request r0: device class tpu does not exist"
    ]
    assert get_suggested_steps(result.json) == []


def test_a_failing_selector_is_named_with_its_node_and_device(run):
    selector = f"{attribute('model')} == 'a'"
    good = [make_node("good"), make_slice("good", gpus(1, {"model": "a"}))]
    answer = run(
        "explain", "p", make_gpu_cluster(1), good, make_claim_and_pod("p", choice(1, "true", selector)), *JSON
    ).json
    assert "claim default/p: selector #1: CEL runtime error" in answer["message"]
    ((nodes, (rule,)),) = (each.values() for each in answer["rejections"])
    assert (nodes, answer["fitsOn"]) == (["n0"], None)
    assert rule["detail"].endswith(f"; on device gpu-0, in {selector}")


def test_preemption_says_what_it_does_for_devices(run, write):
    objects = [
        *make_gpu_cluster(1),
        *make_allocated_claim_and_pod("a", "n0"),
        *make_claim_and_pod("p", priority=9),
    ]
    assert (
        "Without preemptForDevices, no pod is evicted for its devices." in run("explain", "p", objects).words
    )
    assert (
        "Would evict from n0: default/a" in run("explain", "p", objects, "--config", write(PREEMPTING)).words
    )


def test_a_gangs_members_use_up_the_devices(run):
    result = run("explain", "g-0", make_gpu_cluster(2, 1), [ONE, *make_gang("g", 4, **TEMPLATED)])
    assert "3 of 4 fit" in result.words
    assert "Why the next member, default/g-3, does not fit" in result.words
    assert "needs 1 of class gpu; 2 on the node, 2 match, 0 free" in result.words
    assert "add a node like n" in result.words


def test_replicas_ahead_of_the_pod_take_their_devices(run):
    objects = [*make_gpu_cluster(2), ONE, make_deployment("train", 3, **TEMPLATED)]
    assert run("explain", "train-1", objects, *JSON).json["devices"][0]["device"] == "gpu-1"
    answer = run("explain", "deploy/train", objects, *JSON).json
    assert (answer["name"], answer["fitsOn"]) == ("train-2", None)


def test_a_bound_pod_is_judged_again_without_its_allocation(run):
    objects = [*make_gpu_cluster(1, 1, 0), *make_allocated_claim_and_pod("a", "n0")]
    assert run("explain", "a", objects, *JSON).json["recomputed"]["feasible"] == 2
    assert "Devices: gpu-0" in run("explain", "a", objects).out


def test_an_idle_allocation_elsewhere_is_no_obstacle(run):
    claim, _ = make_allocated_claim_and_pod("p", "n0")
    del claim["status"]["reservedFor"]
    pod = make_claiming_pod("p", nodeSelector={"kubernetes.io/hostname": "n1"})
    answer = run("explain", "p", make_gpu_cluster(1, 1), [claim, pod], *JSON).json
    assert answer["fitsOn"] == "n1"
    assert answer["notes"] == ["First Berth would free the devices that its claim holds elsewhere."]
