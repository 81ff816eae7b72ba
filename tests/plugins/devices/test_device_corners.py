"""Where several device features meet, and selectors that no API server would have let in."""

import pytest

from scheduler.plugins.devices import cel
from scheduler.plugins.devices.dynamic_resources import DynamicResources, DynamicResourcesArgs
from tests.plugins.devices.test_devices import FAULT, LACKS, outcome, rule
from tests.support import make_node, make_pod
from tests.support.device_cluster import DeviceHarness, gpu_nodes, with_claim
from tests.support.devices import (
    API,
    attribute,
    choice,
    claiming,
    gpus,
    make_device,
    make_resource_claim,
    make_slice,
)
from tests.support.in_process import parse_object

ADMIN = {"adminAccess": True}


def test_admin_access_needs_counters_and_then_holds_none():
    cores = {"counters": {"cores": {"value": "1"}}}
    parts = gpus(2, consumesCounters=[{"counterSet": "chip", **cores}])
    chip = make_slice("n", parts, sharedCounters=[{"name": "chip", **cores}])
    assert outcome(chip, requests=[choice(**ADMIN)], before=with_claim("user")) == LACKS
    assert outcome(chip, requests=[choice("All", **ADMIN)]) == LACKS
    assert outcome(chip, before=with_claim("admin", choice(**ADMIN))) == ["gpu-0"]


def test_all_does_not_pass_over_a_shared_device_that_an_earlier_request_filled():
    devices = make_slice("n", gpus(2, capacity={"memory": "8Gi"}, allowMultipleAllocations=True))
    half = {"capacity": {"requests": {"memory": "4Gi"}}}
    assert outcome(devices, requests=[choice(), choice("All")]) == LACKS
    assert outcome(devices, requests=[choice(**half), choice("All", **half)]) == ["gpu-0", "gpu-0", "gpu-1"]


def test_an_error_names_a_subrequest_as_kubernetes_does():
    message = outcome(make_slice("n", gpus(1), count=2), requests=[[choice("All"), choice()]])
    assert message.startswith(f"{FAULT}, request s0: asks for all devices")


@pytest.mark.parametrize(("count", "left"), [(1, None), (2, ["gone/gpu-0"])])
def test_an_idle_allocation_is_freed_only_if_the_other_claims_could_then_be_served(count, left):
    result = {"request": "r0", "driver": "other", "pool": "gone", "device": "gpu-0"}
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["gone"]}]}
    allocation = {"devices": {"results": [result]}, "nodeSelector": {"nodeSelectorTerms": [term]}}
    harness = DeviceHarness(
        *gpu_nodes(1),
        make_resource_claim("idle") | {"status": {"allocation": allocation}},
        make_resource_claim("new", choice(count)),
        make_pod("p", resourceClaims=claiming("idle", "new")),
    )
    harness.settle()
    assert harness.devices().get("idle") == left


def test_a_selector_that_fails_on_a_node_held_for_a_nominee_does_no_harm():
    harness = DeviceHarness(
        *gpu_nodes(1, cpu=4),
        make_node("good"),
        make_slice("good", gpus(1, {"model": "a"})),
        make_pod("nominee", cpu=4, schedulerName="another", status={"nominatedNodeName": "n0"}),
        *with_claim("p", choice(1, f"{attribute('model')} == 'a'"), pod={"cpu": 1}),
    )
    harness.settle()
    assert harness.devices() == {"p": ["good/gpu-0"]}


def pinned(*nodes):
    fields = [{"key": "metadata.name", "operator": "In", "values": [node]} for node in nodes]
    required = {"nodeSelectorTerms": [{"matchFields": fields}]}
    return {"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}}}


def test_a_selector_that_fails_is_an_error_for_a_pod_that_names_its_node_too():
    harness = DeviceHarness(
        *gpu_nodes(1, 1), *with_claim("p", choice(1, attribute("absent")), pod=pinned("n1"))
    )
    harness.settle()
    assert harness.why["p"] == f"{FAULT}: selector #0: CEL runtime error: no such key: absent"


def test_nothing_is_said_of_claims_when_another_plugin_refuses_the_pod_outright():
    harness = DeviceHarness(*gpu_nodes(1, 1), *with_claim("p", pod=pinned("n0", "n1")))
    harness.settle()
    assert "pod affinity terms conflict" in harness.why["p"]
    assert "claims" not in harness.why["p"]


@pytest.mark.parametrize("version", ["alpha3", "beta2"])
def test_a_taint_rule_is_read_from_a_manifest_of_an_older_version(version):
    assert parse_object(rule() | {"apiVersion": API + version}) == parse_object(rule())


@pytest.mark.parametrize(
    ("expression", "error"),
    [
        ("['b', 'a'].min() == 'a' && ['a', 'b'].isSorted() && ['a', 'b'].indexOf('b') == 1", None),
        ("['a', 'b'].join('-') == 'a-b' && [2, 1].sort().slice(0, 1) == [1]", None),
        ("quantity('1') != quantity('2') && type(device.driver) == string", None),
        (f"{attribute('model')}.includes('a') || true", "compile error: Berth does not know includes"),
        ("has(device.name) || true", "compile error: a device has no field name"),
        ("cel.bind(__a, 1, size('a') == __a)", "compile error: Berth reserves the name __a"),
        ("node == 1", "compile error: Berth does not know node"),
        ("1 + 'a' == 2", "compile error: found no matching overload for '_+_'"),
        ("device.driver ==", "compile error: Syntax error"),
        ("", "compile error: "),
        ("quantity('1') < quantity('2')", "runtime error: no such overload"),
        ("device.driver", "runtime error: the result is not a bool"),
        (f"{attribute('?model')}", "runtime error: "),
        (r"'\ufdd0'.find('a') == ''", "runtime error: Berth cannot search"),
        ("lists.range(200).all(a, lists.range(200).all(b, true))", "runtime error: Iteration budget"),
    ],
)
def test_selectors_from_files(expression, error):
    answer = outcome(make_slice("n", [make_device("d", {"model": "a"})]), requests=[choice(1, expression)])
    if error is None:
        assert answer == ["d"]
    else:
        assert f"{FAULT}: selector #0: CEL {error}" in answer


def test_long_selectors_are_compiled_in_separate_steps(monkeypatch):
    claim, pod = with_claim("p", choice(1, *(f"'{'x' * 1000}' != '{i}'" for i in range(5))))
    harness, compiled = DeviceHarness(*gpu_nodes(1), claim), []
    monkeypatch.setattr(cel, "_check", compiled.append)
    steps = DynamicResources(DynamicResourcesArgs()).warm_up(parse_object(pod), harness.cluster)
    # The first is the class's.
    assert [len(compiled) for _ in steps] == [2, 3, 4, 5, 6]


def test_a_selector_tells_a_shared_device_from_one_that_is_otherwise_alike():
    devices = make_slice("n", [make_device("whole"), make_device("shared", allowMultipleAllocations=True)])
    assert outcome(devices, requests=[choice(1, "device.allowMultipleAllocations")]) == ["shared"]
