"""Limits on one pod, and the caches that a cycle fills in steps."""

import random

import pytest

from scheduler.engine.effects import BindPod, EvictVictims
from scheduler.model.pod import parse_pod
from scheduler.plugins.core import default_preemption
from scheduler.plugins.storage.index import StorageIndex
from tests.support import make_container, make_node, make_pod
from tests.support.engine import (
    HOSTNAME,
    ZONE,
    EngineHarness,
    away_from,
    budget,
    expression,
    node_terms,
    pod_term,
    spread,
    time_for,
)
from tests.support.engine_cluster import ClusterHarness, slots
from tests.support.gangs import make_gang
from tests.support.storage import (
    DRIVER,
    bound_pair,
    make_claim,
    make_class,
    make_csi_node,
    make_volume,
    mounts,
)


def ports(count):
    return [make_container(ports=[{"containerPort": i + 1, "hostPort": i + 1} for i in range(count)])]


def numbered(count):
    return {f"k{i}": "v" for i in range(count)}


COUNTED = {
    "pod affinity and anti-affinity terms": (
        100,
        lambda n: {"affinity": away_from(*(pod_term(f"a{i}") for i in range(n)))},
    ),
    "expressions in its affinity and nodeSelector": (
        1000,
        lambda n: {
            "affinity": node_terms({"matchExpressions": [expression("size", "Gt", str(i)) for i in range(n)]})
        },
    ),
    "topology spread constraints": (
        32,
        lambda n: {"topologySpreadConstraints": [spread(f"a{i}") for i in range(n)]},
    ),
    "labels": (1000, lambda n: {"labels": numbered(n)}),
    "containers": (500, lambda n: {"containers": [make_container(f"c{i}") for i in range(n)]}),
    "kinds of resource in its requests": (100, lambda n: {"requests": {f"a.io/r{i}": 1 for i in range(n)}}),
    "host ports": (10_000, lambda n: {"containers": ports(n)}),
    "claims and disks": (
        256,
        lambda n: {"volumes": [{"name": f"v{i}", "cinder": {"volumeID": str(i)}} for i in range(n)]},
    ),
}


@pytest.mark.parametrize("what", COUNTED)
def test_a_pod_at_a_limit_is_placed_and_one_past_it_is_refused_by_name(what):
    most, fields = COUNTED[what]
    node = make_node("n", zone="a", labels={"size": "5000"}, resources={f"a.io/r{i}": 9 for i in range(101)})
    refusal, binding = EngineHarness(
        node, make_pod("past", **fields(most + 1)), make_pod("at", **fields(most))
    ).run()
    assert (
        refusal.message
        == f"0/1 nodes are available: pod has {most + 1:,} {what}, and Berth's limit is {most:,}."
    )
    assert isinstance(binding, BindPod)


@pytest.mark.parametrize(
    ("fields", "what"),
    [
        (
            {"affinity": away_from(*[{"topologyKey": HOSTNAME}] * 40_000)},
            "bytes of affinity and nodeSelector",
        ),
        ({"nodeSelector": numbered(1001)}, "expressions in its affinity and nodeSelector"),
        ({"affinity": node_terms(*[{}] * 1001)}, "expressions in its affinity and nodeSelector"),
        ({"tolerations": [{"key": f"k{i}"} for i in range(20_000)]}, "bytes of tolerations"),
        ({"topologySpreadConstraints": [spread("a")] * 3000}, "bytes of topology spread constraints"),
        (
            {"topologySpreadConstraints": [spread("a", matchLabelKeys=list(numbered(1000)))]},
            "expressions in its topology",
        ),
    ],
)
def test_a_rule_that_is_too_large_is_refused(fields, what):
    [refusal] = EngineHarness(make_node("n"), make_pod("p", **fields)).run()
    assert what in refusal.message
    assert "Berth's limit is" in refusal.message


def test_too_many_unbound_claims_are_refused():
    names = [f"c{i}" for i in range(65)]
    claims = [make_claim(name, "dynamic") for name in names]
    [refusal] = EngineHarness(
        make_node("n"), make_class("dynamic", DRIVER), *claims, make_pod("p", volumes=mounts(*names))
    ).run()
    assert "pod has 65 claims that wait for their first consumer, and Berth's limit is 64" in refusal.message


def test_a_running_pod_past_the_limits_still_keeps_others_away():
    terms = [*(pod_term(f"a{i}") for i in range(20_000)), pod_term("wide", ZONE)]
    theirs = make_pod(
        "theirs", node="a", affinity=away_from(*terms), containers=ports(10_001), labels=numbered(1001)
    )
    harness = EngineHarness(
        make_node("a", zone="1"), make_node("b", zone="1"), make_node("c", zone="2"), theirs
    )
    cases = [
        ({"labels": {"app": "a19999"}}, "bc"),
        ({"labels": {"app": "wide"}}, "c"),
        ({"labels": {"app": "wide"}, "namespace": "other"}, "abc"),
        ({"labels": {"app": "unrelated"}}, "abc"),
        ({"containers": ports(1)}, "bc"),
        (
            {
                "affinity": away_from(
                    {"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": {"k1000": "v"}}}
                )
            },
            "bc",
        ),
    ]
    assert [harness.feasible(make_pod("p", **fields)) for fields, _ in cases] == [
        list(nodes) for _, nodes in cases
    ]
    assert len(harness.engine.cluster.pods[theirs["metadata"]["uid"]].coarse_terms.hashes) == 8 * len(terms)
    assert harness.decide(
        make_pod("p", labels={"app": "wide"}, priority=9, nodeSelector={HOSTNAME: "a"})
    ).preemption
    harness.delete(theirs)
    assert harness.feasible(make_pod("p", labels={"app": "wide"})) == list("abc")


def random_selector(rng):
    operators = {"In": 2, "NotIn": 2, "Exists": 0, "DoesNotExist": 0}
    chosen = rng.choices(list(operators), k=rng.randrange(4))
    return {
        "matchExpressions": [
            expression(rng.choice("abc"), op, *rng.sample("xyz", operators[op])) for op in chosen
        ]
    }


def random_labels(rng):
    return {key: rng.choice("xyz") for key in rng.sample("abc", rng.randrange(4))}


@pytest.mark.parametrize("seed", range(5))
def test_coarse_terms_repel_every_pod_that_the_exact_ones_do(seed):
    rng, repelled = random.Random(seed), 0
    scopes = {}, {"namespaces": ["one"]}, {"namespaces": ["one", "two"]}, {"namespaceSelector": {}}
    for _ in range(40):
        term = {"topologyKey": ZONE, "labelSelector": random_selector(rng), **rng.choice(scopes)}
        (exact,) = parse_pod(make_pod("p", affinity=away_from(term))).terms
        coarse = parse_pod(make_pod("p", affinity=away_from(*[term] * 101))).coarse_terms
        for namespace in ("default", "one", "two"):
            if exact.matches(namespace, labels := random_labels(rng), {}):
                assert coarse.keys_against(namespace, labels) == {ZONE}
                repelled += 1
    assert repelled > 10


@pytest.mark.parametrize("seed", range(4))
def test_selectors_with_exceptions_agree_with_testing_each_pod(seed, monkeypatch):
    monkeypatch.setattr("scheduler.cache.label_groups._FEW", 3 * (seed % 2))
    rng, harness, placed = random.Random(seed), EngineHarness(*slots(12)), []

    def new_pod(**fields):
        terms = [
            {"topologyKey": HOSTNAME, "labelSelector": random_selector(rng)} for _ in range(rng.randrange(3))
        ]
        return make_pod("p", labels=random_labels(rng), affinity=away_from(*terms), **fields)

    def repels(one, other):
        return any(term.matches("default", other.labels, {}) for term in one.terms)

    for _ in range(150):
        if len(placed) > 10:
            harness.delete(placed.pop(rng.randrange(len(placed))))
        placed.append(new_pod(node=f"n{rng.randrange(12)}"))
        harness.put(placed[-1])
        incoming = new_pod()
        mine, others = parse_pod(incoming), map(parse_pod, placed)
        barred = {other.node_name for other in others if repels(mine, other) or repels(other, mine)}
        assert set(harness.feasible(incoming)) == {f"n{i}" for i in range(12)} - barred


def in_short_steps(harness, between):
    """The effects, and how many steps it took to get any."""
    for step in range(1, 1000):
        assert harness.engine.schedule_one(harness.now, None, time_for(1))
        if effects := harness.engine.take_effects():
            return effects, step
        between(step)
    raise AssertionError("the cycle never ends")


def test_a_pod_with_many_terms_fills_its_counts_in_steps_and_hears_news_between_them():
    harness = EngineHarness(
        *slots(2), make_pod("p", affinity=away_from(*(pod_term(f"a{i}") for i in range(20))))
    )
    rival = make_pod("rival", node="n0", labels={"app": "a0"})
    [binding], steps = in_short_steps(harness, lambda step: harness.put(rival) if step == 10 else None)
    assert (binding.node, steps > 10) == ("n1", True)


def test_the_first_preemption_fills_its_tables_in_steps(monkeypatch):
    monkeypatch.setattr(default_preemption, "_PODS_PER_SLICE", 3)
    monkeypatch.setattr("scheduler.framework.budgets._PODS_PER_SLICE", 3)
    lows = [make_pod(f"low-{i}", cpu=4, node=f"n{i}", priority=i, labels={"app": f"a{i}"}) for i in range(30)]
    harness = EngineHarness(
        *slots(30), *lows, budget("a0", {"app": "a0"}, 0), make_pod("p", cpu=4, priority=99)
    )

    def between(step):
        if step == 4:
            harness.delete(lows[1], make_node("n1"), lows[28], make_node("n28"))
        elif step == 15:
            harness.put(budget("a2", {"app": "a2"}, 0))

    effects, steps = in_short_steps(harness, between)
    assert [victim.name for each in effects if isinstance(each, EvictVictims) for victim in each.victims] == [
        "low-3"
    ]
    assert (len(harness.engine.cluster.placed()), steps > 15) == (28, True)


def test_the_first_pod_with_volumes_counts_attachments_in_steps(monkeypatch):
    monkeypatch.setattr("scheduler.plugins.storage.attachments._ROWS_PER_SLICE", 2)
    limits = [make_csi_node(f"n{i}", {DRIVER: 0}) for i in range(20)]
    harness = EngineHarness(*slots(20), *limits, *bound_pair("a"), make_pod("p", volumes=mounts("a")))
    [binding], steps = in_short_steps(
        harness, lambda step: harness.put(make_csi_node("n0", {DRIVER: 1})) if step == 8 else None
    )
    assert (binding.node, steps > 8) == ("n0", True)


def test_free_volumes_are_laid_out_in_steps_and_may_change_between_them(monkeypatch):
    monkeypatch.setattr("scheduler.plugins.storage.volume_binding._VOLUMES_PER_SLICE", 2)
    volumes = [make_volume(f"v{size}", "local", size, node="n0") for size in range(2, 42, 2)]
    claim = make_claim("c", "local", 29)
    harness = EngineHarness(
        *slots(1), make_class("local"), *volumes, claim, make_pod("p", volumes=mounts("c"))
    )

    def between(step):
        if step == 4:
            harness.delete(make_volume("v30"), make_volume("v32"))
            harness.put(make_volume("v35", "local", 35, node="n0"))

    _, steps = in_short_steps(harness, between)
    assert (harness.engine.cluster.get_index(StorageIndex).promises["default/c"].volume, steps > 8) == (
        "v34",
        True,
    )


def test_a_node_may_come_while_volumes_are_laid_out(monkeypatch):
    monkeypatch.setattr("scheduler.plugins.storage.volume_binding._VOLUMES_PER_SLICE", 2)
    volumes = [make_volume(f"v{size}", "local", size, node="late") for size in range(2, 42, 2)]
    claim = make_claim("c", "local", 29)
    harness = EngineHarness(
        *slots(1), make_class("local"), *volumes, claim, make_pod("p", volumes=mounts("c"))
    )
    in_short_steps(harness, lambda step: harness.put(make_node("late")) if step == 4 else None)
    assert harness.engine.cluster.get_index(StorageIndex).promises["default/c"].volume == "v30"


def test_a_warm_up_that_raises_costs_only_that_attempt(monkeypatch):
    monkeypatch.setattr(default_preemption.DefaultPreemption, "warm_up", lambda *_: 1 / 0)
    low = make_pod("low", cpu=3, node="n0")
    refusal, binding = EngineHarness(
        *slots(1), low, make_pod("p", cpu=4, priority=9), make_pod("q", cpu=1)
    ).run()
    assert ("DefaultPreemption" in refusal.message, binding.pod.name) == (True, "q")


def test_a_budget_that_comes_amid_much_churn_still_protects():
    lows = [make_pod(f"low-{i}", cpu=4, node=f"n{i}", priority=i, labels={"app": f"a{i}"}) for i in range(2)]
    harness = EngineHarness(*slots(2), *lows, budget("other", {"app": "x"}, 0))
    assert harness.decide(make_pod("p", cpu=4, priority=9)).preemption.node == "n0"
    for _ in range(520):
        harness.put(brief := budget("brief", {"app": "x"}, 0, "elsewhere"))
        harness.delete(brief)
    harness.put(budget("a0", {"app": "a0"}, 0))
    harness.put(*(budget(f"b{i}", {"app": "x"}, 0, "elsewhere") for i in range(100)))
    assert harness.decide(make_pod("p", cpu=4, priority=9)).preemption.node == "n1"


def test_a_running_pod_with_one_invalid_term_still_keeps_others_away():
    invalid = {"topologyKey": HOSTNAME, "labelSelector": {"matchExpressions": [expression("a", "Like", "b")]}}
    theirs = make_pod("theirs", node="n0", affinity=away_from(pod_term("web"), invalid))
    assert EngineHarness(*slots(2), theirs).feasible(make_pod("p", labels={"app": "web"})) == ["n1"]


MANY_TERMS = away_from(*(pod_term(f"a{i}") for i in range(10)))
ONE_LONG_TERM = away_from(
    {
        "topologyKey": HOSTNAME,
        "labelSelector": {"matchExpressions": [expression(f"k{i}", "Exists") for i in range(19)]},
    }
)


@pytest.mark.parametrize("affinity", [MANY_TERMS, ONE_LONG_TERM], ids=["terms", "expressions"])
def test_a_pod_with_many_expressions_searches_part_of_the_cluster_for_victims(affinity, monkeypatch):
    monkeypatch.setattr(default_preemption, "_MAX_SELECTOR_TESTS", 80)
    harness = EngineHarness(*slots(20), *(make_pod(f"low-{i}", cpu=1, node=f"n{i}") for i in range(20)))
    pod = make_pod("p", cpu=4, priority=9, affinity=affinity)
    assert len({harness.decide(pod).preemption.node for _ in range(20)}) > 5
    harness.put(*(make_pod(f"high-{i}", cpu=1, node=f"n{i}", priority=99) for i in range(20)))
    assert harness.decide(pod).message.endswith(
        "16 Too many pods to search for victims in one attempt, 4 Insufficient cpu."
    )


@pytest.mark.parametrize("gang", [False, True])
def test_a_search_that_was_cut_short_goes_on_with_no_change_in_the_cluster(gang, monkeypatch):
    monkeypatch.setattr(default_preemption, "_MAX_SELECTOR_TESTS", 20)
    lows = [make_pod(f"low-{i}", cpu=1, node=f"n{i}") for i in range(12)]
    highs = [make_pod(f"high-{i}", cpu=1, node=f"n{i}", priority=99) for i in range(1, 12)]
    fields = {"cpu": 4, "priority": 9, "affinity": MANY_TERMS}
    harness = ClusterHarness(
        *slots(12), *lows, *highs, *(make_gang("g", 1, **fields) if gang else [make_pod("p", **fields)])
    )
    for _ in range(25):
        harness.settle(11)
    assert set(harness.evicted) == {"low-0"}
