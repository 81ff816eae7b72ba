"""Which devices a claim gets, and what a pod is told when it gets none."""

import pytest

from scheduler.engine.effects import ReportFailure, SendWrites
from scheduler.model.kind import Served
from scheduler.plugins.devices import cel, dynamic_resources, search
from scheduler.plugins.devices.kinds import CLAIM, TAINT_RULE
from tests.support import make_node, make_pod
from tests.support.device_cluster import DeviceHarness, gpu_nodes, with_claim
from tests.support.devices import (
    API,
    DRIVER,
    attribute,
    choice,
    claiming,
    from_template,
    gpus,
    make_device,
    make_device_class,
    make_resource_claim,
    make_slice,
)
from tests.support.engine import TERMINATING, ZONE, edited, expression, manifest, named, time_for

IS_A, IS_B = (f"{attribute('model')} == '{model}'" for model in "ab")
ROOT = f"{DRIVER}/root"
MIXED = [
    make_device(f"d{i}", {"model": model, "root": root}, {"memory": memory})
    for i, (model, root, memory) in enumerate(
        [("a", 0, "16Gi"), ("b", 0, "16Gi"), ("a", 1, "80Gi"), ("a", 1, "80Gi")]
    )
]
LARGE = f"device.capacity['{DRIVER}'].memory.isGreaterThan(quantity('40Gi'))"


def outcome(*slices, requests=(), before=(), **devices):
    """The names of the devices that a claim gets on one node, or else the reasons."""
    harness = DeviceHarness(make_node("n"), *slices, *before)
    harness.settle()
    harness.put(*with_claim("p", *requests, **devices))
    if harness.settle():
        return [device.partition("/")[2] for device in harness.devices()["p"]]
    return harness.why["p"].removeprefix("0/1 nodes are available: ").partition(". ")[0]


LACKS = "1 cannot allocate all claims"
FAULT = 'running "DynamicResources" filter plugin: claim default/p'


@pytest.mark.parametrize(
    ("requests", "fields", "expected"),
    [
        ([choice(2, IS_A)], {}, ["d0", "d2"]),
        ([choice(1, IS_A, LARGE)], {}, ["d2"]),
        ([choice(4, IS_A)], {}, LACKS),
        ([choice("All", IS_A)], {}, ["d0", "d2", "d3"]),
        ([choice("All", "false")], {}, LACKS),
        ([choice(1), choice(3, IS_A)], {}, ["d1", "d0", "d2", "d3"]),
        ([choice(2, IS_A), choice(2, IS_A)], {}, LACKS),
        ([[choice(2, IS_B), choice(2, LARGE)]], {}, ["d2", "d3"]),
        ([[choice(2, LARGE), choice(1, IS_B)], choice(2, IS_A)], {}, ["d1", "d0", "d2"]),
        ([choice(2, IS_A)], {"constraints": [{"matchAttribute": ROOT}]}, ["d2", "d3"]),
        ([choice(3)], {"constraints": [{"matchAttribute": ROOT}]}, LACKS),
        ([choice(2)], {"constraints": [{"distinctAttribute": ROOT}]}, ["d0", "d2"]),
        ([choice(1)], {"constraints": [{"matchAttribute": f"{DRIVER}/absent"}]}, LACKS),
        (
            [choice(1, IS_B), choice(1, LARGE)],
            {"constraints": [{"matchAttribute": ROOT, "requests": ["r1"]}]},
            ["d1", "d2"],
        ),
        ([choice(1, capacity={"requests": {"memory": "20Gi"}})], {}, ["d2"]),
        ([choice(33)], {}, f"{FAULT}: number of requested devices 33 exceeds the claim limit of 32"),
        ([[choice(33), choice(1)]], {}, ["d0"]),
        ([choice(of="none")], {}, "request r0: device class none does not exist"),
        ([[choice(), choice(of="none")]], {}, "request r0/s1: device class none does not exist"),
        ([choice(1, f"{attribute('root')} == 0 || {attribute('absent')} == 1")], {}, ["d0"]),
    ],
)
def test_the_devices_that_a_claim_gets(requests, fields, expected):
    assert outcome(make_slice("n", MIXED), requests=requests, **fields) == expected


def test_a_selector_that_fails_is_an_error_only_on_a_node_that_passes_the_other_filters():
    nodes = make_node("old", cpu=1), make_slice("old", gpus(1)), make_node("new"), make_slice("new", MIXED)
    harness = DeviceHarness(
        *nodes, *with_claim("small", choice(1, IS_A)), *with_claim("large", choice(1, IS_A), pod={"cpu": 2})
    )
    assert harness.settle() == {"large": 1}
    assert "claim default/small: selector #0: CEL runtime error" in harness.why["small"]


def test_admin_access_neither_needs_nor_takes_a_device():
    watchers = with_claim("before", choice(adminAccess=True))
    assert outcome(make_slice("n", gpus(1)), before=watchers) == ["gpu-0"]
    assert outcome(
        make_slice("n", gpus(1)), before=with_claim("user"), requests=[choice(adminAccess=True)]
    ) == ["gpu-0"]


def test_only_a_pools_newest_generation_counts_and_all_needs_the_whole_of_it():
    old = make_slice("n", gpus(4), name="old")
    new = make_slice("n", gpus(1, start=7), name="new", generation=2, count=2)
    assert (outcome(old, new), outcome(old, new, requests=[choice(2)])) == (["gpu-7"], LACKS)
    assert outcome(old, new, requests=[choice("All")]) == (
        f"{FAULT}, request r0: asks for all devices, but resource pool {DRIVER}/n is currently being updated"
    )


def counters(amount):
    return {"counters": {"memory": {"value": f"{amount}Gi"}}}


@pytest.mark.parametrize("layout", ["one slice", "counters apart", "counters apart, a slice missing"])
def test_partitions_share_their_counters(layout):
    parts = [
        make_device(name, {"size": size}, consumesCounters=[{"counterSet": "card", **counters(size)}])
        for name, size in (("whole", 80), ("left", 40), ("right", 40))
    ]
    sets, count = [{"name": "card", **counters(80)}], 3 if "missing" in layout else 2
    slices = [make_slice("n", parts, sharedCounters=sets)]
    if "apart" in layout:
        slices = [
            make_slice("n", parts, count=count),
            make_slice("n", [], name="s", count=count, sharedCounters=sets),
        ]
    if "missing" in layout:
        assert outcome(*slices) == f"{LACKS}, 1 resource pool {DRIVER}/n is currently being updated"
        return
    half = with_claim("half", choice(1, f"{attribute('size')} == 40"))
    assert (outcome(*slices, requests=[choice(2)]), outcome(*slices, before=half)) == (
        ["left", "right"],
        ["right"],
    )
    assert outcome(*slices, before=with_claim("whole")) == LACKS


@pytest.mark.parametrize(
    ("policy", "asked", "taken"),
    [
        ({}, "3Gi", "3Gi"),
        ({}, None, "10Gi"),
        ({"default": "2Gi", "validValues": ["2Gi", "8Gi"]}, None, "2Gi"),
        ({"default": "2Gi", "validValues": ["2Gi", "8Gi"]}, "3Gi", "8Gi"),
        ({"default": "2Gi", "validValues": ["2Gi", "8Gi"]}, "9Gi", None),
        ({"default": "1Gi", "validRange": {"min": "1Gi", "step": "2Gi"}}, "4Gi", "5Gi"),
        ({"default": "1Gi", "validRange": {"min": "1Gi", "max": "4Gi"}}, "1Mi", "1Gi"),
        ({"default": "1Gi", "validRange": {"min": "1Gi", "max": "4Gi"}}, "5Gi", None),
        ({}, "11Gi", None),
    ],
)
def test_a_share_is_rounded_up_by_the_devices_policy(policy, asked, taken):
    device = make_device(
        "d", None, {"memory": {"value": "10Gi", "requestPolicy": policy}}, allowMultipleAllocations=True
    )
    request = choice(capacity={"requests": {"memory": asked}}) if asked else choice()
    harness = DeviceHarness(make_node("n"), make_slice("n", [device]), *with_claim("p", request))
    harness.settle()
    allocation = harness.claims["p"].get("status", {}).get("allocation")
    assert (allocation and allocation["devices"]["results"][0]["consumedCapacity"]["memory"]) == taken


def rule(**selector):
    spec = {"deviceSelector": selector, "taint": {"key": "k", "effect": "NoSchedule"}}
    return manifest(API, "DeviceTaintRule", "r", namespace=None, spec=spec)


@pytest.mark.parametrize(
    ("effect", "rules", "tolerations", "expected"),
    [
        ("NoExecute", [], [], ["d1"]),
        ("None", [], [], ["d0"]),
        ("NoExecute", [], [{"key": "k", "operator": "Exists"}], ["d0"]),
        ("NoExecute", [], [{"key": "k", "operator": "Exists", "effect": "NoSchedule"}], ["d1"]),
        ("None", [rule(device="d0")], [], ["d1"]),
        ("None", [rule(driver="other")], [], ["d0"]),
        ("None", [rule()], [], LACKS),
    ],
)
def test_taints(effect, rules, tolerations, expected):
    devices = [make_device("d0", taints=[{"key": "k", "effect": effect}]), make_device("d1")]
    assert outcome(make_slice("n", devices), *rules, requests=[choice(tolerations=tolerations)]) == expected


def test_what_is_not_understood_is_refused_by_name():
    def refusal(field):
        return f"has the field spec.{field}, which Berth does not understand"

    plain, odd = make_slice("n", gpus(1)), make_slice("n", gpus(1, {"roots": {"ints": [1]}}))
    assert outcome(odd) == f"1 a ResourceSlice {refusal('devices.attributes.ints')}, {LACKS}"
    assert outcome(odd, make_slice("n", gpus(1), pool="other")) == ["gpu-0"]
    assert outcome(edited(odd, spec={"driver": "nic.example.com"})) == LACKS
    assert outcome(plain, requests=[choice(later=1)]).endswith(refusal("devices.requests.exactly.later"))
    assert outcome(plain, requests=[choice(allocationMode="Most")]).endswith(
        "Most, which Berth does not understand"
    )
    assert outcome(plain, make_device_class(later=1)) == f"request r0: device class gpu {refusal('later')}"
    assert f"1 DeviceTaintRule r {refusal('deviceSelector.later')}" in outcome(plain, rule(later=1))
    assert (
        outcome(make_slice("n", gpus(1) * 2)) == f"{LACKS}, 1 pool n is invalid: duplicate device name gpu-0"
    )


def test_a_network_attached_device_goes_to_one_pod_among_the_nodes_that_it_reaches():
    reach = {"nodeSelectorTerms": [{"matchExpressions": [expression(ZONE, "In", "a")]}]}
    nodes = make_node("far", zone="b"), make_slice(None, gpus(1), pool="fabric", nodeSelector=reach)
    harness = DeviceHarness(*nodes, *with_claim("p"), *with_claim("q"))
    assert not harness.settle()
    harness.put(make_node("far", zone="a"))
    assert (harness.settle(11), harness.claims["p"]["status"]["allocation"]["nodeSelector"]) == (
        {"p": 1},
        reach,
    )


def test_an_earlier_choice_scores_higher_and_other_pods_get_no_such_score():
    nodes = make_node("n0"), make_slice("n0", MIXED[:2]), make_node("n1"), make_slice("n1", MIXED)
    claim, pod = with_claim("p", [choice(1, LARGE), choice(1, "false"), choice(1)])
    harness = DeviceHarness(*nodes, claim, make_resource_claim("q"))
    assert harness.scores(pod, "DynamicResources") == [2 * 75, 2 * 100]
    assert harness.scores(make_pod("q", resourceClaims=claiming("q")), "DynamicResources") is None


def test_a_pod_waits_in_silence_until_its_claim_is_there():
    pod = make_pod("p", resourceClaims=from_template("t"))
    owner = {
        "apiVersion": "v1",
        "kind": "Pod",
        "name": "p",
        "uid": pod["metadata"]["uid"],
        "controller": True,
    }
    claim = make_resource_claim("made")
    harness = DeviceHarness(*gpu_nodes(1), pod)
    for news in (
        edited(pod, status={"resourceClaimStatuses": [{"name": "c0", "resourceClaimName": "made"}]}),
        claim,
        edited(claim, metadata={"ownerReferences": [owner], **TERMINATING}),
    ):
        harness.put(news)
        assert (harness.settle(), harness.why) == ({}, {})
    harness.put(edited(claim, metadata={"ownerReferences": [owner]}))
    assert harness.settle() == {"p": 1}
    needs_none = {"resourceClaimStatuses": [{"name": "c0"}]}
    harness.put(make_pod("q", resourceClaims=from_template("t"), status=needs_none))
    assert harness.settle() == {"q": 1}


@pytest.mark.parametrize(
    ("served", "words"),
    [
        (Served(CLAIM.key, readable=False), "cannot list and watch resourceclaims.resource.k8s.io"),
        (Served(CLAIM.key, current=False), "is catching up on resourceclaims"),
        (Served(TAINT_RULE.key, readable=False), "cannot list and watch devicetaintrules"),
    ],
)
def test_nothing_is_allocated_from_a_view_that_may_be_wrong(served, words):
    harness = DeviceHarness(*gpu_nodes(1), *with_claim("p"), make_pod("plain"))
    harness.engine.upsert(served, 0)
    assert (harness.settle(), words in harness.why["p"]) == ({"plain": 1}, True)
    harness.engine.upsert(Served(served.key), 0)
    assert harness.settle(11) == {"p": 1}


@pytest.mark.parametrize("point", ["multiPoint", "filter", "reserve", "preBind"])
def test_a_profile_that_does_not_allocate_binds_no_pod_that_needs_devices(point):
    backed = make_device_class(extendedResourceName="a.io/gpu"), make_pod("q", requests={"a.io/gpu": 1})
    profile = {"plugins": {point: {"disabled": named("DynamicResources")}}}
    harness = DeviceHarness(*gpu_nodes(2), *with_claim("p"), *backed, profile=profile)
    assert not harness.settle()
    assert "does not have DynamicResources enabled" in harness.why["p"]
    assert "Insufficient a.io/gpu" in harness.why["q"]


def test_an_extended_resource_comes_from_the_node_if_that_offers_it_and_else_from_devices():
    offers = make_node("plugin", resources={"a.io/gpu": 1}), make_slice("plugin", gpus(8))
    pods = {name: make_pod(name, requests={"a.io/gpu": 1}) for name in "abc"}
    harness = DeviceHarness(
        *offers, *gpu_nodes(1), make_device_class(extendedResourceName="a.io/gpu"), *pods.values()
    )
    assert len(harness.settle()) == 1
    [effect] = [effect for effect in harness.effects if isinstance(effect, SendWrites)]
    harness.put(edited(pods[effect.pod.name], status=effect.writes[0].body["status"]))
    assert harness.settle(1) == {effect.pod.name: 1}
    assert list(harness.devices().values()) == [["n0/gpu-0"]]
    assert "1 Insufficient a.io/gpu, 1 cannot allocate all claims" in harness.why["c"]
    assert harness.cluster.nodes.count_overcommitted() == 0


@pytest.fixture
def counted(monkeypatch):
    """How often selectors were evaluated, and nodes searched."""
    counts, run, searched = {"selectors": 0, "searches": 0}, cel.Program.run, search.Search.run

    def spy(name, method):
        def counting(*arguments):
            counts[name] += 1
            return method(*arguments)

        return counting

    monkeypatch.setattr(cel.Program, "run", spy("selectors", run))
    monkeypatch.setattr(search.Search, "run", spy("searches", searched))
    return counts


@pytest.mark.parametrize(("constraints", "searches"), [([], 20), ([{"matchAttribute": ROOT}], 50 + 20 + 19)])
def test_work_is_done_once_for_like_devices_and_for_unchanged_nodes(counted, constraints, searches):
    harness = DeviceHarness()
    for n in range(50):
        devices = [
            make_device(f"d{i}", {"uuid": f"{n}-{i}", "model": "ab"[i % 2], "root": 0}) for i in range(8)
        ]
        harness.put(make_node(f"n{n}"), make_slice(f"n{n}", devices))
    harness.put(
        *(obj for i in range(20) for obj in with_claim(f"p{i}", choice(2, IS_A), constraints=constraints))
    )
    assert (len(harness.settle()), counted) == (20, {"selectors": 3, "searches": searches})


@pytest.mark.parametrize("requests", [[choice(13)], [choice(7), choice(6, "true")]])
def test_thirteen_of_twelve_is_refused_without_a_long_search(requests, monkeypatch):
    monkeypatch.setattr(search, "_MAX_EFFORT", 500)
    assert outcome(make_slice("n", gpus(12)), requests=requests) == LACKS


def test_a_search_that_is_too_hard_rules_out_only_its_node():
    pigeons = [make_device(f"d{i}", {"root": i // 2}) for i in range(38)]
    roomy = [make_device(f"d{i}", {"root": i}) for i in range(20)]
    hard = with_claim("p", choice(20), constraints=[{"distinctAttribute": ROOT}])
    harness = DeviceHarness(make_node("n0"), make_slice("n0", pigeons), *hard)
    assert (harness.settle(), "1 timed out trying to allocate devices" in harness.why["p"]) == ({}, True)
    harness.put(make_node("n1"), make_slice("n1", roomy))
    assert harness.settle(11) == {"p": 1}


def test_a_costly_claim_is_judged_in_steps_and_over_several_attempts(monkeypatch):
    monkeypatch.setattr(dynamic_resources, "_SLICES", 3)
    monkeypatch.setattr(dynamic_resources, "_SLICE_EFFORT", 100)
    monkeypatch.setattr("scheduler.plugins.devices.verdicts.EFFORT", 100)
    harness = DeviceHarness(*gpu_nodes(*[4] * 40), *with_claim("p"), make_pod("plain"))
    assert (harness.engine.schedule_one(0, None, time_for(1)), harness.engine.take_effects()) == (True, [])
    assert harness.settle() == {"plain": 1}
    assert "40 timed out trying to allocate devices" in harness.why["p"]
    assert sum(len(harness.settle(11)) for _ in range(10)) == 1


def test_a_pod_with_too_many_requests_is_refused():
    claims = [make_resource_claim(name, *[choice()] * 32) for name in "abc"]
    [refusal] = DeviceHarness(*gpu_nodes(1), *claims, make_pod("p", resourceClaims=claiming(*"abc"))).run()
    assert isinstance(refusal, ReportFailure)
    assert "96 requests and subrequests for devices, and Berth's limit is 64" in refusal.message
