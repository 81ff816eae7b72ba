"""LeastFragmentation, and the mix of shapes that it goes by."""

import math
import tracemalloc
from collections import Counter
from random import Random

import numpy as np
import pytest

from benchmarks import packing
from benchmarks.packing import Size
from benchmarks.workloads import GPU, packing_profile
from scheduler.cache.cluster import Cluster
from scheduler.config.errors import ConfigError
from scheduler.engine.effects import EvictVictims
from scheduler.plugins.families import STORED
from scheduler.plugins.packing.least_fragmentation import LeastFragmentation
from scheduler.plugins.packing.mix import MAX_SHAPES, Shapes, ShapesOf, level, levels
from tests.support import make_node, make_pod
from tests.support.engine import HOSTNAME, PREFERRED, EngineHarness, bound, configure, expression, with_args
from tests.support.gangs import make_gang
from tests.support.in_process import parse_object, score_table

NAME = "LeastFragmentation"


def node(name, gpus, cpu, memory=256, resource=GPU, **fields):
    return make_node(
        name, cpu=cpu, memory=f"{memory}Gi", resources={resource: gpus} if gpus else {}, **fields
    )


def pod(name, gpus, cpu, memory=1, resource=GPU, **fields):
    return make_pod(name, cpu=cpu, memory=f"{memory}Gi", requests={resource: gpus} if gpus else {}, **fields)


def packer(*objects, resource=GPU):
    return EngineHarness(
        *objects, profile=packing_profile() | with_args(LeastFragmentation={"resource": resource})
    )


def winners(harness, incoming):
    scores = score_table(harness.decide(incoming))[NAME]
    assert len(scores) > 1
    return sorted(name for name, score in scores.items() if score == 100)


def group_by_shape(harness):
    return harness.engine.cluster.get_index(ShapesOf(GPU))


def teaching(gpus, cpu, memory=1, count=8, **options):
    """A full node whose pods put a shape in the mix."""
    full = node("full", count * gpus, count * cpu, count * memory, **options)
    return [full, *(pod(f"old-{i}", gpus, cpu, memory, node="full", **options) for i in range(count))]


CHOICES = {
    "a pod without GPUs leaves the CPU that a GPU pod needs": (
        [*teaching(1, 8), node("a", 1, 12), node("b", 1, 32)],
        pod("new", 0, 8),
        ["b"],
    ),
    "and the memory": (
        [*teaching(1, 1, 32), node("a", 1, 8, 48), node("b", 1, 8, 128)],
        pod("new", 0, 1, 32),
        ["b"],
    ),
    "and the last place for a pod": (
        [*teaching(1, 1), node("a", 1, 8, pods=1), node("b", 1, 9)],
        pod("new", 0, 1),
        ["b"],
    ),
    "it goes where there is no GPU, if it can": (
        [node("a", 0, 64), node("b", 8, 16)],
        pod("new", 0, 8),
        ["a"],
    ),
    "a small pod takes the GPU that common pods cannot use": (
        [*teaching(1, 8), node("a", 2, 4), node("b", 1, 8)],
        pod("new", 1, 1),
        ["a"],
    ),
    "an exact fit is left for the next pod": (
        [*teaching(1, 12), node("a", 2, 24), node("b", 8, 96)],
        pod("new", 1, 12),
        ["a"],
    ),
    "a pair of GPUs stays whole where pods take two": (
        [*teaching(2, 2), node("a", 2, 16), node("b", 3, 16)],
        pod("new", 1, 1),
        ["b"],
    ),
    "a node in use comes before an empty one": (
        [node("a", 8, 64), node("b", 4, 32), pod("old", 1, 1, node="a")],
        pod("new", 1, 1),
        ["a"],
    ),
    "the smaller empty node is opened first": (
        [node("a", 8, 128), node("b", 8, 96)],
        pod("new", 8, 8),
        ["b"],
    ),
    "with no GPU anywhere, the fullest node wins": (
        [node("a", 0, 8), node("b", 0, 8), pod("old", 0, 2, node="b")],
        pod("new", 0, 1),
        ["b"],
    ),
    "equal nodes tie": ([node("a", 8, 64), node("b", 8, 64)], make_pod("new"), ["a", "b"]),
}


@pytest.mark.parametrize(("objects", "incoming", "expected"), CHOICES.values(), ids=CHOICES)
def test_choice(objects, incoming, expected):
    assert winners(packer(*objects), incoming) == expected


@pytest.mark.parametrize(("resource", "unit"), [("example.com/fpga", 1), ("hugepages-1Gi", 2**30)])
def test_any_scarce_resource_can_be_packed(resource, unit):
    nodes = [node("a", unit, 12, resource=resource), node("b", unit, 32, resource=resource)]
    objects = [*teaching(unit, 8, resource=resource), *nodes]
    assert winners(packer(*objects, resource=resource), pod("new", 0, 8)) == ["b"]
    assert winners(packer(*objects), pod("new", 0, 8)) == ["a"]


def test_a_pods_own_preference_outweighs_packing():
    term = {"weight": 1, "preference": {"matchExpressions": [expression(HOSTNAME, "In", "b")]}}
    incoming = pod("new", 1, 1, affinity={"nodeAffinity": {PREFERRED: [term]}})
    harness = packer(node("a", 1, 8), node("b", 8, 64))
    assert winners(harness, incoming) == ["a"]
    assert harness.decide(incoming).node == "b"


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ({"resource": "gpu"}, "args.resource: 'gpu' is neither an extended resource, such as nvidia.com/gpu"),
        ({"resource": "cpu"}, "args.resource: 'cpu' is neither"),
        ({"resource": ""}, "args.resource: '' is neither"),
        ({"resource": "nvidia.com/a gpu"}, "args.resource: 'nvidia.com/a gpu' is neither"),
        ({"resource": [GPU]}, "args.resource: expected a string"),
        ({"resources": [GPU]}, "did you mean 'resource'"),
    ],
)
def test_bad_arguments(args, message):
    with pytest.raises(ConfigError, match=message):
        configure(packing_profile() | with_args(LeastFragmentation=args))


def rounded(amount):
    """Down to its four leading bits."""
    dropped = max(amount.bit_length() - 4, 0)
    return amount >> dropped << dropped


def test_levels_order_amounts_as_their_leading_bits_do():
    amounts = sorted(
        {*range(1, 600), *(n * 2**e + d for n in range(8, 16) for e in (20, 45) for d in (-1, 0))}
    )
    found = [level(amount) for amount in amounts]
    assert levels(np.array(amounts, float)).tolist() == found
    assert np.sign(np.diff(found)).tolist() == np.sign(np.diff([rounded(n) for n in amounts])).tolist()
    assert level(0) == 0
    assert (levels(np.array([0.0, -1.0, -1e18])) < 0).all()


def reference_costs(nodes, placed, incoming):
    """By feasible node. `nodes` has each name's Size and pod limit. `placed` is pairs of node and Size."""
    counts = Counter(tuple(map(rounded, size)) for name, size in placed if name in nodes and size.gpus)
    mix = sorted((2 ** int(math.log2(count)), shape) for shape, count in counts.items())[-MAX_SHAPES:]
    sizes = [size for size, _ in nodes.values()]
    most_gpus = max(1, *(size.gpus for size in sizes))
    most_cpu = max(size.millicores for size in [size for size in sizes if size.gpus] or sizes)

    def fits(shape, room):
        return all(needs <= has for needs, has in zip(shape, room, strict=True) if needs)

    def usable(room):
        return room[0] * sum(w for w, shape in mix if fits(shape, room)) / (sum(w for w, _ in mix) or 1)

    costs = {}
    for name, (size, limit) in nodes.items():
        here = [each for on, each in placed if on == name]
        before = [size[i] - sum(each[i] for each in here) for i in range(3)]
        if len(here) < limit and fits(incoming, before):
            after = [max(before[0] - incoming[0], 0), before[1] - incoming[1], before[2] - incoming[2]]
            costs[name] = usable(before) - (usable(after) if len(here) + 1 < limit else 0)
            if not any(each.gpus for each in here):
                costs[name] += 0.04 * size.gpus * size.millicores / most_cpu
            costs[name] += 0.0025 * (after[0] + most_gpus * after[1] / most_cpu)
    return costs


@pytest.mark.parametrize("seed", range(6))
def test_scores_match_a_plain_reference_while_pods_and_nodes_come_and_go(seed):
    """Pods are bound with no regard for room, and some are on nodes that do not exist."""
    random, harness, nodes, placed = Random(seed), packer(), {}, {}
    names = [f"n{i}" for i in range(24)]

    def any_size():
        gpus = random.choice((0, 1, 1, 1, 2, 4))
        return Size(gpus, random.choice((0, random.randrange(20_000))), random.randrange(50_000))

    def set_node(name):
        size = Size(
            random.choice((0, 2, 8, 20)), random.choice((32_000, 96_000)), random.choice((2**16, 2**18))
        )
        nodes[name] = size, random.choice((4, 110))
        harness.put(make_node(name, resources=size.quantities(), pods=nodes[name][1]))

    common, compared = [any_size() for _ in range(3)], 0
    for name in names:
        set_node(name)
    for step in range(300):
        action, name = random.random(), random.choice(names)
        if action < 0.05:
            set_node(name)
        elif action < 0.08:
            nodes.pop(name, None)
            harness.delete(make_node(name))
        elif action < 0.25 and placed:
            harness.delete(placed.pop(random.choice(list(placed)))[0])
        else:
            # Some UIDs come again, as for a pod that is resized.
            uid = f"p{random.randrange(step + 1) if action < 0.35 else step}"
            size = any_size() if seed % 2 else random.choice(common)
            name = placed[uid][1] if uid in placed else name
            obj = make_pod(uid, requests=size.quantities(), node=name, metadata={"uid": uid})
            placed[uid] = obj, name, size
            harness.put(obj)
        incoming = random.choice(common)
        costs = reference_costs(nodes, [(on, size) for _, on, size in placed.values()], incoming)
        # The index is first built with pods in place.
        if len(costs) > 1 and step > 20:
            scores = score_table(harness.decide(make_pod("new", requests=incoming.quantities())))[NAME]
            least, span = min(costs.values()), max(costs.values()) - min(costs.values())
            assert scores.keys() == costs.keys()
            for name, cost in costs.items():
                exact = 100 - 100 * math.sqrt((cost - least) / (span or 1))
                assert exact - 1.0001 < scores[name] < exact + 0.0001
            compared += 1
    assert compared > 100


def test_a_new_leader_scores_as_the_old_one_did():
    random = Random(0)
    nodes = [node(f"n{i}", 8, random.choice((48, 96))) for i in range(30)]
    old, kept = packer(*nodes), []
    for i in range(150):
        incoming = pod(f"p{i}", random.choice((0, 1, 1, 2)), random.randint(1, 12), random.randint(1, 40))
        old.put(incoming)
        [(_, name)] = old.outcomes()
        kept.append(bound(incoming, name))
        old.put(kept[-1])
        if i % 3 == 0:
            old.delete(kept.pop(random.randrange(len(kept))))
    new = packer(*reversed(kept), *reversed(nodes))
    for probe in (pod("a", 0, 9), pod("b", 1, 3), pod("c", 2, 5)):
        assert len(set(old.scores(probe, NAME))) > 2
        assert new.scores(probe, NAME) == old.scores(probe, NAME)


def test_a_gang_is_packed_and_a_refused_one_leaves_no_trace():
    harness = packer(*teaching(1, 8), *(node(f"n{i}", 8, 64 + i) for i in range(3)))
    scores, mix = harness.scores(pod("probe", 1, 50), NAME), group_by_shape(harness).mix()
    too_large = make_gang("large", 13, cpu=3, requests={GPU: 2})
    harness.put(*too_large)
    assert {name for _, name in harness.outcomes()} == {None}
    assert (harness.scores(pod("probe", 1, 50), NAME), group_by_shape(harness).mix()) == (scores, mix)

    harness.delete(*too_large)
    harness.put(*make_gang("small", 4, cpu=3, requests={GPU: 2}))
    assert [name for _, name in harness.outcomes()] == ["n0"] * 4
    assert group_by_shape(harness).mix() != mix


def test_a_preempting_gangs_victims_stay_in_the_mix_until_they_are_gone():
    victims = [pod(f"low-{i}", 4, 4, node=f"n{i // 2}") for i in range(4)]
    harness = packer(node("n0", 8, 64), node("n1", 8, 64), *victims)
    mix = group_by_shape(harness).mix()
    harness.put(*make_gang("urgent", 2, requests={GPU: 8}, priority=10))
    assert any(isinstance(effect, EvictVictims) for effect in harness.run())
    assert group_by_shape(harness).mix() == mix

    harness.delete(*victims)
    harness.wait(10)
    assert sorted(name for _, name in harness.outcomes()) == ["n0", "n1"]
    assert group_by_shape(harness).mix().shapes == ((2, (level(8), level(1000), 0)),)


def test_thousands_of_shapes_neither_displace_the_common_one_nor_stay_in_memory():
    random, cluster = Random(0), Cluster(STORED)
    shapes = Shapes(cluster, GPU)
    sizes = [
        Size(random.randint(1, 8), *(int(2 ** random.uniform(0, 17)) for _ in "cm")) for _ in range(3000)
    ]
    odd = [parse_object(make_pod("odd", requests=size.quantities())) for size in sizes]
    common = parse_object(pod("common", 1, 8))
    tracemalloc.start()
    try:
        for each in (*[common] * 100, *odd):
            shapes.pod_added(each, 0)
        mix, (_, peak) = shapes.mix(), tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert len(shapes) > 2000
    assert peak < 2 * 2**20
    assert len(mix.shapes) == MAX_SHAPES
    assert mix.shapes[-1] == (64, (level(1), level(8000), level(2**30)))
    for each in odd:
        shapes.pod_removed(each, 0)
    assert len(shapes) == len(shapes.mix().shapes) == 1


def test_requests_that_differ_a_little_are_one_shape():
    near = [pod(f"p{i}", 1, f"{8200 + i}m", node="n") for i in range(500)]
    assert len(group_by_shape(packer(node("n", 8, 64), *near))) == 1


def test_most_pods_are_scored_on_the_few_nodes_that_changed(monkeypatch):
    sizes, score = [], LeastFragmentation.score

    def counted(self, state, rows):
        sizes.append(rows.size)
        return score(self, state, rows)

    monkeypatch.setattr(LeastFragmentation, "score", counted)
    harness = packer(*(node(f"n{i}", 8, 96) for i in range(100)))
    harness.put(*(pod(f"p{i}", 1, 2 + i % 3) for i in range(600)))
    assert all(name for _, name in harness.outcomes())
    assert sum(size <= 3 for size in sizes) > 500


def test_it_strands_fewer_gpus_than_most_allocated():
    """Over several orders: on so few nodes, one order can end in a draw."""
    nodes = [Size(8, 96_000, 2**19)] * 20 + [Size(2, 96_000, 2**19)] * 10 + [Size(0, 64_000, 2**18)] * 5
    kinds = [Size(1, 4000, 8192), Size(1, 12_000, 49_152), Size(1, 20_000, 65_536), Size(0, 16_000, 32_768)]
    orders = [Random(seed).choices(kinds, (3, 4, 2, 1), k=220) for seed in range(8)]

    def idle(profile):
        runs = (packing.outcome(nodes, pods, packing.in_engine(profile, nodes, pods, 0)) for pods in orders)
        return sum(run.idle for run in runs)

    assert idle(packing_profile()) < 0.6 * idle(packing.upstream_profiles()[packing.PREVIOUS])
