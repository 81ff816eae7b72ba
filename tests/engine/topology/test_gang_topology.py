"""Gangs in one rack, or in as few as will do."""

import itertools
import random
from collections import Counter

import pytest

from scheduler.config.errors import ConfigError
from tests.engine.reservations.test_policies import claiming_members, settled
from tests.support import make_node, make_pod
from tests.support.device_cluster import DeviceHarness
from tests.support.devices import gpus, make_slice
from tests.support.engine import HOSTNAME, away_from, configure, near, pod_term, with_args
from tests.support.engine_cluster import ClusterHarness, running_gang
from tests.support.gangs import PREFERRED_TOPOLOGY, REQUIRED_TOPOLOGY, make_gang, make_group, make_members

IN_RACK, NEAR_RACK = {REQUIRED_TOPOLOGY: "rack"}, {PREFERRED_TOPOLOGY: "rack"}
LEVELS = with_args(Coscheduling={"topologyLevels": ["block", "rack"]})


def racks(block="", **sizes):
    """Nodes of one CPU, named after their block and rack."""
    labels = {"block": block} if block else {}
    return [
        make_node(f"{block}{rack}{i}", cpu=1, labels=labels | {"rack": rack})
        for rack, size in sizes.items()
        for i in range(size)
    ]


def by_rack(harness, gang="g"):
    return Counter(node.rstrip("0123456789") for node in harness.nodes_of(gang))


def placed(*objects, **options):
    harness = ClusterHarness(*objects, **options)
    harness.settle()
    return by_rack(harness)


@pytest.mark.parametrize(
    "key",
    [
        REQUIRED_TOPOLOGY,
        PREFERRED_TOPOLOGY,
        "kai.scheduler/topology-required-placement",
        "kai.scheduler/topology-preferred-placement",
    ],
)
def test_the_tightest_rack_that_holds_the_gang(key):
    nodes = *racks(a=2, b=5, c=3, d=4), make_node("unlabelled", cpu=64)
    assert placed(*nodes, *make_gang("g", 3, annotations={key: "rack"})) == {"c": 3}


def test_a_gang_that_no_rack_holds_says_so_and_waits_for_one():
    harness = ClusterHarness(
        *racks(a=2, b=1), make_node("z0", cpu=1), *make_gang("g", 3, annotations=IN_RACK)
    )
    assert not harness.settle()
    assert harness.why["g-0"] == (
        "PodGroup default/g: 2 of 3 fit in one rack: 0/4 nodes are available: "
        "1 node(s) didn't have the gang's topology label rack, 1 node(s) were outside the gang's rack, "
        "2 Insufficient cpu."
    )
    harness.put(make_node("z0", cpu=1, labels={"rack": "a"}))
    assert harness.settle(2) == {"g": 3}


def test_a_taint_that_goes_in_another_rack_wakes_the_gang():
    tainted = make_node("b2", cpu=1, labels={"rack": "b"}, taints=["sick:NoSchedule"])
    harness = ClusterHarness(*racks(a=2, b=2), tainted, *make_gang("g", 3, annotations=IN_RACK))
    assert not harness.settle()
    harness.put(*racks(b=3))
    assert harness.settle(2) == {"g": 3}


@pytest.mark.parametrize(("profile", "expected"), [(LEVELS, {}), (None, {"xa": 2, "ya": 2})])
def test_with_levels_one_name_in_two_blocks_is_two_racks(profile, expected):
    gang = make_gang("g", 4, annotations=IN_RACK)
    assert placed(*racks("x", a=2), *racks("y", a=2), *gang, profile=profile) == expected


@pytest.mark.parametrize(
    ("nodes", "size", "annotations", "expected"),
    [
        (racks("x", a=3, b=3, c=2, d=1), 7, NEAR_RACK, {"xa": 3, "xb": 3, "xd": 1}),
        (racks("x", a=2, b=2, c=2) + racks("y", a=4, b=4), 6, NEAR_RACK, {"ya", "yb"}),
        (racks("x", a=2, b=2) + racks("y", a=3) + racks("z", a=3), 4, NEAR_RACK, {"xa": 2, "xb": 2}),
        (racks("x", a=1, b=1) + racks("y", a=3) + racks("z", a=2), 5, NEAR_RACK, {"ya": 3, "za": 2}),
        (racks("x", a=1, b=1) + racks("y", a=2), 3, NEAR_RACK | {REQUIRED_TOPOLOGY: "block"}, {}),
        (racks("x", a=1, b=2, c=1), 3, NEAR_RACK | {REQUIRED_TOPOLOGY: "block"}, 2),
        ([*racks("x", a=1), make_node("bare", cpu=1)], 2, NEAR_RACK, {"xa": 1, "bare": 1}),
    ],
)
def test_a_preference_that_cannot_be_met_uses_few_racks(nodes, size, annotations, expected):
    found = placed(*nodes, *make_gang("g", size, annotations=annotations), profile=LEVELS)
    assert {dict: found, set: set(found), int: len(found)}[type(expected)] == expected


def test_a_constraint_covers_the_members_that_carry_it():
    launcher = make_members("g", 1, start=9, cpu=2)
    others = make_members("g", 2, start=4, annotations={REQUIRED_TOPOLOGY: "block"})
    objects = *racks(a=2, b=3), *racks("x", a=1, b=1), make_node("cpu", cpu=2), make_group("g", 6)
    found = placed(*objects, *make_members("g", 3, annotations=IN_RACK), *others, *launcher, profile=LEVELS)
    assert found == {"b": 3, "xa": 1, "xb": 1, "cpu": 1}


def test_unlike_members_and_members_that_ask_for_nothing():
    large = [make_node(f"b{i}", cpu=cpu, labels={"rack": "b"}) for i, cpu in enumerate([3, 1])]
    members = (
        make_members("g", 1, start=i, cpu=cpu, annotations=IN_RACK)[0] for i, cpu in enumerate([1, 3, None])
    )
    assert placed(*racks(a=9), *large, make_group("g", 3), *members) == {"b": 3}


@pytest.mark.parametrize("annotations", [IN_RACK, NEAR_RACK])
def test_spare_members_and_replacements_join_their_gang(annotations):
    members = make_members("g", 4, annotations=annotations)
    harness = ClusterHarness(
        *racks(a=2, b=3), make_node("c0", cpu=64, labels={"rack": "c"}), make_group("g", 2), *members[:3]
    )
    harness.settle()
    assert by_rack(harness) == {"b": 3}
    harness.remove("g-0", "g-1")
    harness.put(members[3])
    harness.settle(100)
    assert by_rack(harness) == {"b": 2}


@pytest.mark.parametrize(("annotations", "expected"), [(IN_RACK, {"a": 1}), (NEAR_RACK, {"a": 1, "b": 1})])
def test_a_replacement_leaves_a_full_rack_only_if_it_was_a_preference(annotations, expected):
    gang = running_gang("g", "a0", min_member=2, annotations=annotations)
    assert (
        placed(*racks(a=1, b=2), *gang, *make_members("g", 1, start=1, annotations=annotations)) == expected
    )


def test_racks_that_only_seem_to_hold_the_gang_are_passed_over():
    sizes = {f"r{chr(97 + i // 26)}{chr(97 + i % 26)}": 2 for i in range(60)}
    guards = (make_pod(rack, node=f"{rack}0", labels={"app": "db"}) for rack in sizes)
    gang = make_gang("g", 2, annotations=IN_RACK, affinity=away_from(pod_term("db")))
    harness = ClusterHarness(*racks(**sizes, z=3), *guards, *gang)
    for _ in range(40):
        harness.settle(11)
    assert by_rack(harness) == {"z": 2}


def test_members_that_repel_each_other_are_counted_one_to_a_node():
    roomy = (make_node(f"r{i}x", cpu=2, labels={"rack": str(i)}) for i in range(50))
    gang = make_gang(
        "g", 2, annotations=IN_RACK, labels={"app": "g"}, affinity=away_from(pod_term("g", HOSTNAME))
    )
    assert placed(*roomy, *racks(z=3), *gang) == {"z": 2}


@pytest.mark.parametrize("followers", [False, True])
def test_a_gang_that_asks_by_pod_affinity_is_found_a_rack(followers):
    affinity = near(pod_term("leader", "rack"))
    leader = make_members("g", 1, labels={"app": "leader"}, affinity=None if followers else affinity)
    rest = make_members("g", 2, start=1, labels={} if followers else {"app": "leader"}, affinity=affinity)
    inviting = make_node("a0", cpu="1900m", labels={"rack": "a"})
    assert placed(inviting, *racks(b=3), make_group("g", 3), *leader, *rest) == {"b": 3}


@pytest.mark.parametrize("annotations", [IN_RACK, NEAR_RACK])
def test_victims_are_in_one_rack_and_the_cheapest_of_several(annotations):
    nodes = racks(a=2, b=2, c=2, d=2, e=2, f=1)
    priorities = {"a0": 9, "b0": 5, "c0": 5, "d1": 5}
    names = [node["metadata"]["name"] for node in nodes]
    pods = (make_pod(name, cpu=1, node=name, priority=priorities.get(name, 0)) for name in names)
    harness = ClusterHarness(*nodes, *pods, *make_gang("g", 2, priority=9, annotations=annotations))
    harness.settle()
    assert sorted(harness.evicted) == ["e0", "e1"]
    # Room elsewhere, for one member, tempts it to no more evictions while its victims leave.
    harness.remove("b0")
    harness.settle(11)
    assert harness.finish_evictions() == ["e0", "e1"]
    harness.settle(11)
    assert harness.nodes_of("g") == ["e0", "e1"] or annotations == NEAR_RACK
    assert len(harness.nodes_of("g")) == 2


def test_racks_are_counted_by_their_devices():
    nodes = racks(a=2, b=2, c=2)
    devices = {"a0": 2, "a1": 1, "b0": 8, "b1": 8, "c0": 2, "c1": 2}
    members = list(claiming_members("g", 2, 2))
    for pod in members[1::2]:
        pod["metadata"]["annotations"] = IN_RACK
    harness = DeviceHarness(
        *nodes, *(make_slice(node, gpus(n)) for node, n in devices.items()), make_group("g", 2), *members
    )
    assert settled(harness) == {"g": 2}
    assert harness.nodes_of("g") == ["c0", "c1"]


def test_a_pod_in_no_gang_is_not_confined():
    harness = ClusterHarness(make_node("bare"), make_pod("p", metadata={"annotations": IN_RACK}))
    assert harness.settle() == {"p": 1}


@pytest.mark.parametrize(("levels", "why"), [(["a", "a"], "listed twice"), (["a b"], "topologyLevels")])
def test_bad_levels(levels, why):
    with pytest.raises(ConfigError, match=why):
        configure(with_args(Coscheduling={"topologyLevels": levels}))


@pytest.mark.parametrize("seed", range(100))
def test_against_a_search_of_all_sets_of_racks(seed):
    rng = random.Random(seed)
    room, nodes = Counter(), []
    for i in range(rng.randint(3, 14)):
        rack, cpu = rng.choice("abcde"), rng.randint(1, 7)
        nodes.append(make_node(f"{rack}{i}", cpu=cpu, labels={"rack": rack}))
        room[rack] += cpu // 2
    size, is_required = rng.randint(1, 12), seed % 2
    found = placed(*nodes, *make_gang("g", size, cpu=2, annotations=IN_RACK if is_required else NEAR_RACK))
    sets = (
        each for count in range(1, 2 if is_required else 6) for each in itertools.combinations(room, count)
    )
    best = min(
        ((len(each), total) for each in sets if (total := sum(room[rack] for rack in each)) >= size),
        default=None,
    )
    assert found.total() == (size if best else 0)
    assert len(found) == (best[0] if best else 0)
    if len(found) == 1:
        assert room[next(iter(found))] == best[1]
