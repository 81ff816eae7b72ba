"""`berth run` allocates devices, beside the real claim controller."""

import pytest
from msgspec import Raw

from scheduler.sandbox.control_plane import ControlPlane
from tests.conftest import BERTH_ARGUMENTS
from tests.support import make_deployment, make_node, make_pod, wait_for
from tests.support.builders import make_priority_class
from tests.support.cluster import Cluster
from tests.support.configs import write_config
from tests.support.devices import (
    API,
    API_SERVER_GATES,
    DRIVER,
    FINALIZER,
    allocated,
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
    reserved_for,
)
from tests.support.scraping import fetch, metric

CLAIM = f"{API}/ResourceClaim"


def claim(cluster, name):
    return cluster.api.get(CLAIM, name)


def with_claim(name, *requests, **devices):
    return make_resource_claim(name, *requests, **devices), make_pod(name, resourceClaims=claiming(name))


def opaque(parameters, **fields):
    return {"opaque": {"driver": DRIVER, "parameters": parameters}, **fields}


@pytest.mark.usefixtures("controller_manager")
def test_a_deployment_gets_devices_and_hands_them_on(cluster, berth):
    cluster.create(make_device_class(), make_claim_template("one"))
    cluster.create(*(obj for n in ("a", "b") for obj in (make_node(n), make_slice(n, gpus(2)))))
    cluster.create(make_deployment("train", 5, resourceClaims=from_template("one")))

    def holders():
        nodes = {pod["metadata"]["name"]: pod["spec"].get("nodeName") for pod in cluster.api.list("Pod")}
        held = {
            tuple(allocated(each)): reserved_for(each) for each in cluster.api.list(CLAIM) if allocated(each)
        }
        bound = {device: pods[0] for (device,), pods in held.items() if nodes.get(pods[0]) == device[0]}
        return len(bound) == 4 and len(nodes) == 5 and (bound, set(nodes) - set(bound.values()))

    first, [waiting] = wait_for(holders, "four pods to have a device on their node")
    assert cluster.wait_pending(waiting) == (
        "0/2 nodes are available: 2 cannot allocate all claims. still not schedulable, preemption: "
        "0/2 nodes are available: 2 Preemption is not helpful for scheduling."
    )
    assert metric(berth, "berth_devices", driver=DRIVER, state="allocated") == 4
    cluster.api.patch("apps/v1/Deployment", "train", body={"spec": {"paused": True}})
    cluster.api.patch("Pod", first["b/gpu-1"], body={"metadata": {"labels": {"app": "leaving"}}})
    cluster.api.delete("Pod", first["b/gpu-1"])
    wait_for(lambda: (now := holders()) and now[0]["b/gpu-1"] not in first.values(), "the device to go on")


@pytest.fixture
def claim_controller(cluster, controller_manager):
    """It also clears up, since no JSON request can take the finalizer off some claims."""
    yield
    for kind in ("Pod", CLAIM):
        for each in cluster.api.list(kind):
            cluster.api.delete(kind, each["metadata"]["name"])
    wait_for(lambda: not cluster.api.list(CLAIM), "the claims to go")


@pytest.mark.usefixtures("berth", "claim_controller")
def test_what_is_written_to_a_claim(cluster):
    cluster.create(make_node("n"), make_slice("n", gpus(2, {"model": "a"})))
    cluster.create(make_device_class(config=[opaque({"from": "class"})]))
    requests = [choice(1, f"{attribute('model')} == 'b'"), choice(2)]
    config = [opaque({"z": None, "a": "<"}), opaque({"unused": 1}, requests=["r0/s0"])]
    _, pod = cluster.create(*with_claim("p", requests, config=config))
    assert cluster.wait_bound("p") == "n"
    stored = claim(cluster, "p")
    assert stored["metadata"]["finalizers"] == [FINALIZER]
    on_the_node = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["n"]}]}
    results = [{"request": "r0/s1", "driver": DRIVER, "pool": "n", "device": f"gpu-{i}"} for i in range(2)]
    config = [
        opaque({"from": "class"}, source="FromClass", requests=["r0/s1"]),
        config[0] | {"source": "FromClaim"},
    ]
    assert stored["status"] == {
        "allocation": {
            "devices": {"results": results, "config": config},
            "nodeSelector": {"nodeSelectorTerms": [on_the_node]},
        },
        "reservedFor": [{"resource": "pods", "name": "p", "uid": pod["metadata"]["uid"]}],
    }
    cluster.create(make_pod("second", resourceClaims=claiming("p", "p")))
    assert (cluster.wait_bound("second"), reserved_for(claim(cluster, "p"))) == ("n", ["p", "second"])


@pytest.mark.usefixtures("berth", "claim_controller")
def test_parameters_that_no_json_request_can_keep_as_they_are(cluster):
    spaced = [opaque(Raw(b'{"b": "<", "a": 1}'))]
    cluster.create(make_node("n"), make_slice("n", gpus(2)), make_device_class())
    cluster.api.create(make_resource_claim("new", config=spaced))
    # As kube-scheduler would have left it.
    theirs = cluster.api.create(make_resource_claim("theirs"))
    result = {"request": "r0", "driver": DRIVER, "pool": "n", "device": "gpu-0"}
    devices = {"results": [result], "config": [spaced[0] | {"source": "FromClaim"}]}
    cluster.api.replace(theirs | {"status": {"allocation": {"devices": devices}}}, "status")
    cluster.create(make_pod("p", resourceClaims=claiming("new", "theirs")))
    assert cluster.wait_bound("p") == "n"
    assert [(allocated(each), reserved_for(each)) for each in cluster.api.list(CLAIM)] == [
        (["n/gpu-1"], ["p"]),
        (["n/gpu-0"], ["p"]),
    ]


@pytest.mark.usefixtures("berth")
def test_an_idle_allocation_is_freed_for_a_pod_that_cannot_use_it(cluster):
    cluster.create(make_device_class(), make_node("full", cpu=1), make_node("empty"))
    cluster.create(make_slice("full", gpus(1)), make_slice("empty", gpus(1)))
    elsewhere = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["full"]}]}
    results = [{"request": "r0", "driver": DRIVER, "pool": "full", "device": "gpu-0"}]
    allocation = {"devices": {"results": results}, "nodeSelector": {"nodeSelectorTerms": [elsewhere]}}
    cluster.create(make_resource_claim("c") | {"status": {"allocation": allocation}})
    cluster.create(make_pod("p", cpu=2, resourceClaims=claiming("c")))
    assert (cluster.wait_bound("p"), allocated(claim(cluster, "c"))) == ("empty", ["empty/gpu-0"])
    cluster.wait_event("p", "deallocation of ResourceClaim completed")


@pytest.mark.usefixtures("controller_manager")
def test_preempting_for_a_device(cluster, start_berth, tmp_path):
    args = [{"name": "DefaultPreemption", "args": {"preemptForDevices": True}}]
    start_berth(*write_config(tmp_path, profiles=[{"schedulerName": "berth", "pluginConfig": args}]))
    cluster.create(make_node("n"), make_slice("n", gpus(2)), make_device_class(), make_claim_template("one"))
    cluster.create(make_priority_class("high", 9), make_priority_class("middle", 5))
    quick = {"resourceClaims": from_template("one"), "terminationGracePeriodSeconds": 0}
    cluster.create(make_pod("low", **quick), make_pod("middle", priorityClassName="middle", **quick))
    cluster.create(make_pod("no-device"))
    assert {cluster.wait_bound(name) for name in ("low", "middle", "no-device")} == {"n"}
    cluster.create(make_pod("high", priorityClassName="high", **quick))
    assert cluster.wait_bound("high") == "n"
    assert [pod["metadata"]["name"] for pod in cluster.api.list("Pod")] == ["high", "middle", "no-device"]


def test_without_the_api_only_pods_with_claims_wait():
    with ControlPlane(api_server_flags=[f"--runtime-config={API}=false"]) as plane:
        cluster, berth = Cluster(plane), plane.start_berth(*BERTH_ARGUMENTS)
        cluster.create(make_node("n"), make_pod("p", resourceClaims=claiming("c")), make_pod("plain"))
        assert cluster.wait_bound("plain") == "n"
        reason = f"pod needs devices, and the cluster does not serve resourceclaims in {API}"
        assert reason in cluster.wait_pending("p")
        assert fetch(berth, "/readyz")[0] == 200


@pytest.fixture(scope="module")
def gated_plane():
    with ControlPlane(api_server_flags=API_SERVER_GATES) as plane:
        cluster = Cluster(plane)
        plane.start_berth(*BERTH_ARGUMENTS)
        yield cluster


@pytest.fixture
def gated(gated_plane):
    """With all that 1.36 turns on, and Berth running."""
    gated_plane.create(make_node("n"), make_device_class(extendedResourceName="example.com/gpu"))
    yield gated_plane
    gated_plane.reset()


def test_shares_of_one_device(gated):
    policy = {"default": "1Gi", "validRange": {"min": "1Gi", "step": "2Gi"}}
    memory = {"memory": {"value": "11Gi", "requestPolicy": policy}}
    gated.create(make_slice("n", [make_device("big", None, memory, allowMultipleAllocations=True)]))
    for name in "abc":
        gated.create(*with_claim(name, choice(capacity={"requests": {"memory": "4Gi"}})))
        (gated.wait_pending if name == "c" else gated.wait_bound)(name)
    allocations = [claim(gated, name)["status"]["allocation"] for name in "ab"]
    first, second = (each["devices"]["results"][0] for each in allocations)
    assert first["consumedCapacity"] == second["consumedCapacity"] == {"memory": "5Gi"}
    assert (first["shareID"] != second["shareID"], "allocationTimestamp" in allocations[0]) == (True, True)


def test_a_taint_rule_keeps_away_all_but_those_that_tolerate_it(gated):
    spec = {"deviceSelector": {"pool": "n"}, "taint": {"key": "broken", "effect": "NoExecute"}}
    rule = {"apiVersion": f"{API}alpha3", "kind": "DeviceTaintRule", "metadata": {"name": "r"}, "spec": spec}
    gated.create(rule, make_slice("n", gpus(2)))
    toleration = {"key": "broken", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 60}
    gated.create(*with_claim("tolerant", choice(tolerations=[toleration])))
    assert gated.wait_bound("tolerant") == "n"
    assert claim(gated, "tolerant")["status"]["allocation"]["devices"]["results"][0]["tolerations"] == [
        toleration
    ]
    gated.create(*with_claim("p"))
    assert "1 cannot allocate all claims" in gated.wait_pending("p")
    gated.api.delete(f"{API}alpha3/DeviceTaintRule", "r")
    assert gated.wait_bound("p") == "n"


def test_binding_conditions_hold_the_pod_and_a_failure_frees_the_device(gated):
    slow = gpus(1, bindsToNode=True, bindingConditions=["Attached"], bindingFailureConditions=["Broken"])
    gated.create(make_slice(None, slow, pool="fabric", allNodes=True), *with_claim("p"))

    def report(condition):
        stamp = {"reason": "Told", "message": "", "lastTransitionTime": "2030-01-01T00:00:00Z"}
        device = {"driver": DRIVER, "pool": "fabric", "device": "gpu-0"}
        devices = [device | {"conditions": [{"type": condition, "status": "True", **stamp}]}]
        gated.api.set_status(CLAIM, "p", status={"devices": devices})

    def announcements():
        return sum(event["reason"] == "BindingConditionsPending" for event in gated.events("p"))

    wait_for(announcements, "an Event")
    assert (gated.node_of("p"), "nodeSelector" in claim(gated, "p")["status"]["allocation"]) == (None, True)
    report("Broken")
    gated.wait_event("p", "claim p failed to bind")
    wait_for(lambda: announcements() == 2, "a second allocation")
    report("Attached")
    assert gated.wait_bound("p") == "n"


@pytest.mark.parametrize("resource", ["example.com/gpu", "deviceclass.resource.kubernetes.io/gpu"])
def test_an_extended_resource_that_devices_back(gated, resource):
    gated.create(make_slice("n", gpus(3)), make_pod("p", cpu=1, requests={resource: 2}))
    assert gated.wait_bound("p") == "n"
    [made] = gated.api.list(CLAIM)
    assert (allocated(made), reserved_for(made)) == (["n/gpu-0", "n/gpu-1"], ["p"])
    assert made["metadata"]["ownerReferences"][0]["uid"] == gated.pod("p")["metadata"]["uid"]
    mapping = {"containerName": "main", "resourceName": resource, "requestName": "container-0-request-1"}
    assert gated.pod("p")["status"]["extendedResourceClaimStatus"] == {
        "resourceClaimName": made["metadata"]["name"],
        "requestMappings": [mapping],
    }
    gated.create(make_pod("q", requests={resource: 2}))
    assert "1 cannot allocate all claims" in gated.wait_pending("q")


def test_a_missing_claim_holds_only_its_own_pod(cluster, berth):
    claims = [{"name": "accelerator", "resourceClaimName": "accelerator"}]
    cluster.create(make_node("n1"), make_pod("claiming", resourceClaims=claims), make_pod("plain"))
    assert cluster.wait_bound("plain") == "n1"
    assert (cluster.node_of("claiming"), cluster.events("claiming")) == (None, [])
    assert metric(berth, "scheduler_pending_pods", queue="gated") == 1
