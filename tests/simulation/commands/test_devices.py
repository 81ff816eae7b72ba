"""`simulate` and `capacity` with devices."""

import pytest

from tests.support import make_container, make_deployment, make_node, make_pod
from tests.support.builders import make_priority_class
from tests.support.commands import JSON
from tests.support.devices import (
    API,
    DRIVER,
    attribute,
    choice,
    claiming,
    from_template,
    gpus,
    make_claim_template,
    make_device,
    make_device_class,
    make_resource_claim,
    make_slice,
)
from tests.support.engine import manifest
from tests.support.gangs import make_gang
from tests.support.gpu_cluster import (
    MEMORY,
    PREEMPTING,
    get_pod_devices,
    make_allocated_claim_and_pod,
    make_claim_and_pod,
    make_claiming_pod,
    make_gpu_cluster,
)

ONE = make_claim_template("one")
URGENT = make_priority_class("urgent", 100)
GPU = "example.com/gpu"
BACKING = make_device_class(extendedResourceName=GPU)


def make_training_deployment(replicas, **pod):
    return make_deployment("train", replicas, resourceClaims=from_template("one"), **pod)


def make_gpu_limit_fields(count):
    return {"containers": [make_container() | {"resources": {"limits": {GPU: count}}}]}


def test_each_replica_gets_a_claim_and_no_device_is_given_twice(run):
    result = run("simulate", make_gpu_cluster(2, 1), [ONE, make_training_deployment(4)], *JSON)
    assert result.code == 1
    assert sorted(get_pod_devices(result).values()) == [[], ["n0/gpu-0"], ["n0/gpu-1"], ["n1/gpu-0"]]
    first, *_, last = result.json["pods"]
    assert first["devices"] == [
        {"claim": "train-0-c0", "request": "r0", "driver": DRIVER, "pool": first["node"], "device": "gpu-0"}
    ]
    assert last["message"].startswith("0/2 nodes are available: 2 cannot allocate all claims.")
    assert (result.json["devices"], result.json["notes"]) == ({DRIVER: {"inUse": 3, "total": 3}}, [])


def test_the_report_names_the_devices(run):
    claim = make_resource_claim("p", [choice(3), choice(2)])
    words = run("simulate", make_gpu_cluster(2), [claim, make_claiming_pod("p"), make_pod("plain")]).words
    assert "POD NODE DEVICES default/p n0 gpu-0 (r0/s1), gpu-1 (r0/s1) default/plain n0 -" in words
    assert f"Devices in use, by driver {DRIVER} [####################] 100% 2 of 2" in words


def test_selectors_compare_quantities_and_only_the_newest_generation_counts(run):
    def sized(node, *sizes, **fields):
        listed = [make_device(f"gpu-{i}", capacity={"memory": size}) for i, size in enumerate(sizes)]
        return make_slice(node, listed, **fields)

    slices = [sized("n0", "80Gi", name="old"), sized("n0", "42G", generation=2), sized("n1", "1", "40960Mi")]
    pods = [make_claim_template("one", choice(1, MEMORY)), make_training_deployment(2)]
    result = run("simulate", [make_device_class(), make_node("n0"), make_node("n1"), *slices], pods, *JSON)
    assert get_pod_devices(result) == {"train-0": ["n1/gpu-1"], "train-1": []}


def test_a_second_user_follows_a_shared_claim(run):
    result = run(
        "simulate",
        make_gpu_cluster(1, 1),
        make_allocated_claim_and_pod("a", "n1", cpu=3),
        [make_claiming_pod("b", "a")],
        *JSON,
    )
    assert get_pod_devices(result) == {"b": ["n1/gpu-0"]}


def test_priority_takes_a_device_only_if_the_profile_says_so(run, write):
    objects = [
        *make_gpu_cluster(2),
        *make_allocated_claim_and_pod("a", "n0"),
        *make_allocated_claim_and_pod("b", "n0", "gpu-1", priority=5),
        URGENT,
    ]
    objects += make_claim_and_pod("p", priorityClassName="urgent")
    assert run("simulate", objects, *JSON).json["evicted"] == []
    result = run("simulate", objects, "--config", write(PREEMPTING), *JSON)
    assert (get_pod_devices(result), [v["name"] for v in result.json["evicted"]]) == (
        {"p": ["n0/gpu-0"]},
        ["a"],
    )


def test_preemption_does_not_count_on_the_devices_of_a_pod_that_is_not_shown(run, write):
    unseen, _ = make_allocated_claim_and_pod("unseen", "n0", "gpu-1")
    objects = [
        *make_gpu_cluster(2),
        *make_allocated_claim_and_pod("a", "n0"),
        unseen,
        *make_claim_and_pod("p", choice(2), priority=9),
    ]
    assert run("simulate", objects, "--config", write(PREEMPTING), *JSON).json["evicted"] == []


def test_nominees_that_share_a_claim_hold_its_devices_once(run, write):
    objects = [
        *make_gpu_cluster(2),
        *make_allocated_claim_and_pod("a", "n0"),
        *make_allocated_claim_and_pod("b", "n0", "gpu-1"),
        *make_claim_and_pod("p", priority=9),
    ]
    objects += [make_resource_claim("all"), *make_gang("g", 3, priority=9, resourceClaims=claiming("all"))]
    answer = run(
        "explain", "low", objects, make_claim_and_pod("low"), "--config", write(PREEMPTING), *JSON
    ).json
    assert answer["fitsOn"] is None


def test_a_member_takes_its_second_choice_to_leave_the_next_one_its_room(run, write):
    gang = make_gang("g", 2, priority=9, resourceClaims=from_template("one"))
    objects = [
        *make_gpu_cluster(2),
        make_claim_template("one", [choice(2), choice(1)]),
        *gang,
        *make_claim_and_pod("p"),
    ]
    result = run("simulate", objects, "--config", write(PREEMPTING), *JSON)
    assert {name: len(each) for name, each in get_pod_devices(result).items()} == {"g-0": 1, "g-1": 1, "p": 0}


def test_a_victim_of_any_preemption_frees_its_devices(run):
    big = make_pod("big", cpu=3, priorityClassName="urgent")
    result = run(
        "simulate",
        make_gpu_cluster(1),
        make_allocated_claim_and_pod("a", "n0", cpu=3),
        [URGENT, big, *make_claim_and_pod("p")],
        *JSON,
    )
    assert get_pod_devices(result) == {"big": [], "p": ["n0/gpu-0"]}


@pytest.mark.parametrize(("members", "taken"), [(3, 3), (4, 0)])
def test_a_gang_gets_all_its_devices_or_none(run, members, taken):
    gang = make_gang("g", members, resourceClaims=from_template("one"))
    result = run("simulate", make_gpu_cluster(2, 1), [ONE, *gang], *JSON)
    assert sum(map(len, get_pod_devices(result).values())) == result.json["devices"][DRIVER]["inUse"] == taken


def test_an_idle_allocation_is_freed_but_not_one_whose_pod_is_not_shown(run):
    claim, _ = make_allocated_claim_and_pod("p", "n0")
    objects = [*make_gpu_cluster(1, 1), make_claiming_pod("p", nodeSelector={"kubernetes.io/hostname": "n1"})]
    idle = claim | {"status": {"allocation": claim["status"]["allocation"]}}
    assert get_pod_devices(run("simulate", objects, [idle], *JSON)) == {"p": ["n1/gpu-0"]}
    assert get_pod_devices(
        run("simulate", make_gpu_cluster(1), [claim, *make_claim_and_pod("q")], *JSON)
    ) == {"q": []}


def test_a_finished_pod_holds_nothing(run):
    done = make_allocated_claim_and_pod("a", "n0", status={"phase": "Succeeded"})
    assert get_pod_devices(run("simulate", make_gpu_cluster(1), done, make_claim_and_pod("p"), *JSON)) == {
        "p": ["n0/gpu-0"]
    }


def test_a_rollout_frees_the_devices_of_the_pods_that_it_replaces(run):
    owner = {"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "train", "uid": "s", "controller": True}
    old = make_allocated_claim_and_pod(
        "train-0", "n0", labels={"app": "train"}, metadata={"ownerReferences": [owner]}
    )
    new = make_training_deployment(1) | {"kind": "StatefulSet"}
    assert get_pod_devices(run("simulate", make_gpu_cluster(1), old, [ONE, new], *JSON)) == {
        "train-0": ["n0/gpu-0"]
    }


def test_applying_a_claim_again_keeps_its_allocation(run):
    claim, pod = make_allocated_claim_and_pod("a", "n0")
    claim["metadata"]["resourceVersion"] = "7"
    result = run(
        "simulate",
        make_gpu_cluster(1),
        [claim, pod],
        [make_resource_claim("a"), *make_claim_and_pod("p")],
        *JSON,
    )
    assert get_pod_devices(result) == {"p": []}


def test_a_drained_pod_gets_devices_elsewhere(run):
    result = run(
        "simulate", make_gpu_cluster(1, 1), make_allocated_claim_and_pod("a", "n0"), "--drain", "n0", *JSON
    )
    assert (get_pod_devices(result), result.json["devices"][DRIVER]["inUse"]) == ({"a": ["n1/gpu-0"]}, 1)


def test_added_nodes_bring_free_devices_and_their_counters(run):
    memory = {"counters": {"memory": {"value": "8Gi"}}}
    halves = gpus(2, consumesCounters=[{"counterSet": "card", **memory}])
    partitioned = make_slice("n0", halves, pool="cards", sharedCounters=[{"name": "card", **memory}])
    shared = make_slice(None, gpus(1), pool="fabric", allNodes=True)
    objects = [make_device_class(), make_node("n0"), partitioned, shared, ONE, make_training_deployment(5)]
    result = run("simulate", objects, "--add-nodes", "n0=2", *JSON)
    assert sorted(name for names in get_pod_devices(result).values() for name in names) == [
        "cards-n0-new-1/gpu-0",
        "cards-n0-new-2/gpu-0",
        "cards/gpu-0",
        "fabric/gpu-0",
    ]


def test_a_daemon_on_an_added_node_gets_a_claim_of_its_own(run):
    owner = {"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "agent", "uid": "d", "controller": True}
    claim, pod = make_allocated_claim_and_pod("a", "n0", metadata={"ownerReferences": [owner]})
    pod["spec"]["resourceClaims"] = from_template("one")
    pod["status"] = {"resourceClaimStatuses": [{"name": "c0", "resourceClaimName": "a"}]}
    result = run("simulate", make_gpu_cluster(1), [ONE, claim, pod], "--add-nodes", "n0=1", *JSON)
    assert get_pod_devices(result) == {"agent-n0-new-1": ["n0-new-1/gpu-0"]}


@pytest.mark.parametrize("version", ["v1", "v1beta2", "v1alpha3"])
def test_a_taint_rule_counts_in_every_version(run, version):
    spec = {"deviceSelector": {"device": "gpu-0"}, "taint": {"key": "broken", "effect": "NoSchedule"}}
    rule = manifest(f"resource.k8s.io/{version}", "DeviceTaintRule", "r", namespace=None, spec=spec)
    assert get_pod_devices(run("simulate", make_gpu_cluster(2), [rule, *make_claim_and_pod("p")], *JSON)) == {
        "p": ["n0/gpu-1"]
    }


def test_binding_conditions_become_true(run):
    slow = make_slice("n0", gpus(1, bindingConditions=["Attached"], bindingFailureConditions=["Failed"]))
    result = run("simulate", [make_device_class(), make_node("n0"), slow], make_claim_and_pod("p"), *JSON)
    assert get_pod_devices(result) == {"p": ["n0/gpu-0"]}
    assert result.json["notes"] == ["Some devices have binding conditions. They are taken to become true."]


def test_devices_back_an_extended_resource(run):
    nodes = [*make_gpu_cluster(2)[1:], make_node("plugin", resources={GPU: 1}), BACKING]
    result = run("simulate", nodes, [make_deployment("web", 4, **make_gpu_limit_fields(1))], *JSON)
    assert sorted(map(str, result.nodes.values())) == ["None", "n0", "n0", "plugin"]
    assert result.json["resources"][GPU] == {"requested": 1, "allocatable": 1}
    assert result.json["devices"][DRIVER]["inUse"] == 2
    moved = run(
        "simulate",
        nodes,
        [make_pod("p", node="plugin", **make_gpu_limit_fields(1))],
        "--drain",
        "plugin",
        *JSON,
    )
    assert get_pod_devices(moved) == {"p": ["n0/gpu-0"]}


def test_capacity_counts_claims_from_a_template(run):
    objects = [
        *make_gpu_cluster(5, 2),
        *make_allocated_claim_and_pod("a", "n1"),
        make_claim_template("one", choice(2)),
        make_training_deployment(1),
    ]
    answer = run("capacity", objects, *JSON).json
    assert (answer["nodes"], answer["limits"]) == (
        {"n0": 2},
        [{"message": "cannot allocate all claims", "nodes": 2}],
    )
    assert "n0: needs 2 of class gpu; 5 on the node, 5 match, 1 free" in run("capacity", objects).words


def test_capacity_counts_shares_of_a_device(run):
    card = make_device("gpu-0", capacity={"memory": "40Gi"}, allowMultipleAllocations=True)
    part = make_claim_template("one", choice(capacity={"requests": {"memory": "12Gi"}}))
    objects = [
        make_device_class(),
        make_node("n0"),
        make_slice("n0", [card]),
        part,
        make_training_deployment(1),
    ]
    assert run("capacity", objects, *JSON).json["count"] == 3


def test_capacity_says_when_copies_share_a_claim(run):
    answer = run("capacity", make_gpu_cluster(1, 1), make_claim_and_pod("p", cpu=1), *JSON).json
    assert (answer["count"], len(answer["nodes"])) == (4, 1)
    assert answer["notes"] == ["All copies share ResourceClaim p. A template gives each its own."]


def test_one_bad_claim_stops_only_its_own_pod(run, write):
    unreadable = make_resource_claim("unreadable") | {"spec": {"devices": {"requests": [{"name": "r"}]}}}
    newer = make_resource_claim("newer", choice(somethingNew=True))
    for stored in (unreadable, newer):
        stored["metadata"]["resourceVersion"] = "1"
    claims = [unreadable, newer, make_resource_claim("typo", choice(1, "device.driver =="))]
    claims += [make_resource_claim("fails", choice(1, f"{attribute('model')} == 'a'"))]
    path = write(
        [
            *claims,
            *(make_claiming_pod(claim["metadata"]["name"]) for claim in claims),
            make_training_deployment(1),
            *make_claim_and_pod("good"),
        ]
    )
    answer = run("simulate", make_gpu_cluster(2), "-f", path, *JSON).json
    messages = {pod["name"]: pod["message"] for pod in answer["pods"]}
    assert messages["good"] == ""
    assert "spec.devices.requests.exactly.somethingNew, which Berth does not understand" in messages["newer"]
    assert "claim default/typo: selector #0: CEL compile error" in messages["typo"]
    assert "claim default/fails: selector #0: CEL runtime error" in messages["fails"]
    left_out, typo, template = answer["notes"]
    assert left_out.startswith("ResourceClaim default/unreadable cannot be read, and is left out")
    field = "spec.devices.requests[0].exactly.selectors[0].cel.expression"
    assert typo.startswith(f"{path}: ResourceClaim default/typo: {field}: does not compile")
    assert template == "There is no ResourceClaimTemplate default/one, so no claim can be made from it."


def test_a_stored_object_that_fails_the_check_is_a_note(run, write):
    odd = make_resource_claim("odd", choice(cuont=2))
    odd["metadata"]["resourceVersion"] = "1"
    path = write([odd, make_claiming_pod("odd"), make_slice("gone", gpus(1)), *make_claim_and_pod("p")])
    result = run("simulate", make_gpu_cluster(1), "-f", path, *JSON)
    assert get_pod_devices(result) == {"odd": [], "p": ["n0/gpu-0"]}
    assert result.json["notes"] == [
        f"{path}: ResourceClaim default/odd: spec.devices.requests[0].exactly: unknown field 'cuont'; "
        "did you mean 'count'?",
        "ResourceSlices of nodes that are not in the input: 1, such as gone.",
    ]


def test_an_early_version_of_the_api_is_passed_over(run):
    old = make_device_class("old") | {"apiVersion": f"{API}beta1"}
    answer = run("simulate", [make_node("n"), make_pod("p"), old], *JSON).json
    assert answer["notes"] == [f"Not simulated: 1 DeviceClass of {API}beta1."]


@pytest.mark.parametrize(
    ("obj", "words"),
    [
        (make_resource_claim("x", choice(cuont=2)), "exactly: unknown field 'cuont'; did you mean 'count'?"),
        (make_resource_claim("x", choice(-1)), "requests[0].exactly.count: must be at least 1"),
        (make_resource_claim("x", choice("All") | {"count": 2}), "count: must be left out"),
        (make_resource_claim("x", choice(allocationMode="all")), "allocationMode: 'all' is not allowed"),
        (make_claim_template("x", {}), "spec.spec.devices.requests[0].exactly: needs the field deviceClass"),
        (make_claim_template("x") | {"spec": {"devices": {}}}, "spec: unknown field 'devices'"),
        (
            make_resource_claim("x", constraints=[{"matchAttribute": "numa"}]),
            "constraints[0].matchAttribute: 'numa' needs its domain",
        ),
        (
            make_resource_claim("x", constraints=[{"matchAttribute": "a/b", "requests": ["r1"]}]),
            "constraints[0].requests: 'r1' is not in the claim's requests",
        ),
        (make_slice(None, gpus(1), name="x", pool="p"), "spec: needs exactly one of nodeName, nodeSelector"),
        (
            make_slice("n", gpus(1), name="x", driver=f"{DRIVER}\xa0"),
            "spec.driver: 'gpu.example.com\\xa0' is not",
        ),
        (make_slice("n", gpus(1) * 2, name="x"), "spec.devices: the name 'gpu-0' is used twice"),
        (make_slice("n", gpus(1, {"a": {}}), name="x"), "devices[0].attributes.a: needs exactly one of int"),
        (make_slice("n", gpus(1, capacity={"m": "8 GB"}), name="x"), "spec.devices[0].capacity.m.value: "),
        (make_device_class("x") | {"spec": {"selectors": [{"cel": "true"}]}}, "cel: must be a mapping"),
        (make_pod("x", resourceClaims=[{"name": "gpu"}]), "spec.resourceClaims[0]: needs exactly one of"),
        (
            make_pod(
                "x",
                resourceClaims=claiming("a"),
                containers=[make_container() | {"resources": {"claims": [{"name": "gpu"}]}}],
            ),
            "containers[0].resources.claims: 'gpu' is not in the pod's resourceClaims",
        ),
    ],
)
def test_bad_input_names_the_file_the_object_and_the_field(run, write, obj, words):
    result = run("simulate", "-f", path := write([make_node("n"), obj]))
    assert result.code == 2
    assert result.err.startswith(f"berth simulate: {path}: {obj['kind']} ")
    assert words in result.err
