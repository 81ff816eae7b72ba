"""The load-aware plugins, against values worked out by hand."""

import math

import pytest

from scheduler.config.errors import ConfigError
from scheduler.plugins.load.providers import load_sources
from scheduler.plugins.load.samples import MAX_READINGS, History, Reading, Use, samples_from_manifests
from tests.support import make_node, make_pod
from tests.support.engine import EngineHarness, bound, configure, edited
from tests.support.load import load_profile, node_metrics, started

PACKING, VARIATION, RISK, FIT = (
    "TargetLoadPacking",
    "LoadVariationRiskBalancing",
    "LowRiskOverCommitment",
    "NodeLoadFit",
)
NOW = 1_800_000_000
OLD = started(NOW - 3600)
PROMETHEUS = {"type": "Prometheus", "address": "https://127.0.0.1:9090"}


class LoadHarness(EngineHarness):
    def __init__(self, plugin, *objects, **args):
        super().__init__(*objects, profile=load_profile(plugin, **args))

    def measure(self, *manifests):
        for sample in samples_from_manifests(manifests, load_sources(self.engine.profiles.values())):
            self.engine.upsert(sample, self.now)

    def score(self, pod, plugin):
        """That of the first node. A node with no rival is not scored, so it gets one."""
        self.put(make_node("rival", cpu=100))
        return self.scores(pod, plugin)[0]


def nodes(names):
    return [make_node(name, cpu=10, memory="10Gi") for name in names]


def series(node, *cores, memory=0):
    """Readings 30 s apart, the last one now."""
    times = range(NOW - 30 * (len(cores) - 1), NOW + 1, 30)
    return [node_metrics(node, at, cpu=cpu, memory=memory) for at, cpu in zip(times, cores, strict=True)]


def container(request=None, limit=None, name="c", **fields):
    amounts = {"requests": request, "limits": limit}
    resources = {key: {"cpu": str(cpu)} for key, cpu in amounts.items() if cpu}
    return {"name": name, "resources": resources, **fields}


def limited(name, request, limit, **fields):
    return make_pod(name, containers=[container(request, limit)], **fields)


def test_packing_rises_to_the_target_and_then_drops():
    harness = LoadHarness(PACKING, *nodes("abcdef"))
    used = {"a": 0, "b": 1, "c": 3, "d": 3.1, "e": 6, "f": 9.5}
    harness.measure(*(node_metrics(name, NOW, cpu=cpu) for name, cpu in used.items()))
    # 10, 20, 40, 41, 70 and 105 percent.
    assert harness.scores(limited("p", "100m", 1), PACKING) == [55, 70, 100, 39, 20, 0]


@pytest.mark.parametrize(
    ("spec", "args", "score"),
    [
        # On an idle node of 10 cores the score is 40 + 15 a core.
        ({"containers": [container(1, 2)]}, {}, 70),
        ({"containers": [container(2)]}, {}, 85),
        ({"containers": [container(1)]}, {"defaultRequestsMultiplier": "2"}, 70),
        ({"containers": [container()]}, {}, 55),
        ({"containers": [container()]}, {"defaultRequests": {"cpu": "200m"}}, 43),
        ({"containers": [container(1, 1)], "overhead": {"cpu": "1"}}, {}, 70),
        ({"containers": [container(1, 1)], "initContainers": [container(3, 3, "i")]}, {}, 55),
        (
            {"containers": [container()], "initContainers": [container(1, 2, "s", restartPolicy="Always")]},
            {},
            85,
        ),
        ({"containers": [container(), container(name="d")], "resources": {"limits": {"cpu": "3"}}}, {}, 85),
        ({"containers": [container(1, 2)]}, {"targetUtilization": 80}, 85),
        ({"containers": [container(1, 10)]}, {"targetUtilization": 100}, 100),
        ({"containers": [container(1, 11)]}, {"targetUtilization": 100}, 0),
    ],
)
def test_packing_predicts_a_pods_use(spec, args, score):
    harness = LoadHarness(PACKING, *nodes("a"), **args)
    harness.measure(*series("a", 0))
    assert harness.score(make_pod("p", **spec), PACKING) == score


def test_packing_goes_by_capacity_and_variation_by_allocatable():
    node = edited(make_node("a", cpu=10), status={"allocatable": {"cpu": "5", "memory": "16Gi", "pods": "9"}})
    for plugin, score in ((PACKING, 70), (VARIATION, 80)):
        harness = LoadHarness(plugin, node)
        harness.measure(*series("a", 1))
        assert harness.score(limited("p", 1, 1), plugin) == score


@pytest.mark.parametrize(
    ("readings", "args", "score"),
    [
        (series("a", 5, 3), {}, 70),  # mu 0.5, sigma 0.1
        (series("a", 3, 5), {}, 65),  # a rise counts at once: mu 0.6
        (series("a", 5, 3), {"safeVarianceMargin": 2}, 65),
        (series("a", 5, 3), {"safeVarianceMargin": 50}, 25),
        (series("a", 5, 3), {"safeVarianceSensitivity": 2}, 59),  # sqrt(0.1) = 0.316
        (series("a", 5, 3), {"safeVarianceSensitivity": 0}, 75),
        (series("a", 1, memory="8Gi"), {}, 60),
        (series("a", 30), {}, 50),
        (series("a", 9, 4, 4), {"provider": {"windowSeconds": 30}}, 75),
    ],
)
def test_variation(readings, args, score):
    harness = LoadHarness(VARIATION, *nodes("a"), **args)
    harness.measure(*readings)
    assert harness.score(make_pod("p", cpu=1), VARIATION) == score


# Over the window, mu is 1/2 and the variance 1/20 once it is widened, so F is Beta(2, 2): 3x^2 - 2x^3.
BELL = series("a", 6, 4)


@pytest.mark.parametrize(
    ("resident", "readings", "args", "score"),
    [
        ((4, 14), series("a", 1), {}, 75),  # limit risk (15 - 10) / (15 - 5)
        ((4, 14), series("a", 1), {"riskLimitWeights": {"cpu": 0.2}}, 90),
        ((4, 8), series("a", 4), {}, 100),
        ((4, 8), series("a", 5), {}, 50),  # steadily above its requests
        ((4, 8), BELL, {}, 70),  # F(0.4) / F(0.8) = 0.352 / 0.896
        ((4, 14), BELL, {}, 43),  # 0.5 / 2 + 0.648 / 2
        ((4, 14), BELL, {"riskLimitWeights": {"cpu": 0}}, 35),
        ((4, 4), BELL, {}, 100),
        ((None, None), BELL, {}, 100),
        ((4, 8), series("a", 0, 0), {}, 100),
        ((4, 14), [], {}, 75),
    ],
)
def test_over_commitment(resident, readings, args, score):
    harness = LoadHarness(RISK, *nodes("a"), limited("r", *resident, node="a", status=OLD), **args)
    harness.measure(*readings)
    assert harness.score(limited("p", 1, 1), RISK) == score
    assert harness.score(make_pod("best-effort"), RISK) == 0


@pytest.mark.parametrize(
    ("status", "score"),
    [
        (None, 70),
        (started(NOW + 5), 70),
        (started(NOW - 59), 70),
        (started(NOW - 60), 85),
        ({"phase": "Running"}, 85),
    ],
)
def test_a_pod_counts_by_its_request_until_a_reading_can_show_it(status, score):
    harness = LoadHarness(VARIATION, *nodes("a"))
    harness.measure(*series("a", 2))
    resident = make_pod("r", cpu=3, node="a", status=status)
    harness.put(resident)
    assert harness.score(make_pod("p", cpu=1), VARIATION) == score
    harness.delete(resident)
    assert harness.score(make_pod("p", cpu=1), VARIATION) == 85


def test_a_burst_does_not_pile_onto_the_idle_node():
    harness = LoadHarness(VARIATION, *nodes("ab"), weight=100)
    harness.measure(*series("a", 0), *series("b", 4))
    harness.put(*(make_pod(f"p{i}", cpu=1) for i in range(8)))
    assert sorted(node for _, node in harness.outcomes()) == list("aaaaaabb")


def test_nodes_with_missing_or_stale_readings_go_by_their_requests():
    residents = [make_pod(f"r-{name}", cpu=3, node=name, status=OLD) for name in "abc"]
    harness, pod = LoadHarness(VARIATION, *nodes("abc"), *residents), make_pod("p", cpu=1)
    assert harness.scores(pod, VARIATION) == [80, 80, 80]
    harness.measure(node_metrics("a", NOW, cpu=7), node_metrics("b", NOW - 181, cpu=7))
    assert harness.scores(pod, VARIATION) == [60, 80, 80]


def test_the_filter_refuses_hot_nodes_and_retries_when_the_load_falls():
    harness = LoadHarness(FIT, *nodes("ab"))
    harness.measure(*series("a", 9, 8.1), *series("b", 9, memory="9.5Gi"))
    pod = make_pod("p", cpu=1)
    assert harness.reasons(pod) == "1 node(s) had too much memory in use, 2 node(s) had too much cpu in use"
    harness.put(pod, make_pod("too-big", cpu=50))
    assert harness.outcomes() == [("p", None), ("too-big", None)]
    harness.wait(20)
    assert harness.outcomes() == []
    harness.measure(*series("a", 9, 8), *series("b", 9))
    assert harness.outcomes() == [("p", "a")]
    assert harness.feasible(make_pod("next", cpu="10m")) == []


def test_the_filters_limits_and_unmeasured_nodes():
    harness = LoadHarness(FIT, *nodes("abc"), maxUtilization={"cpu": 50, "memory": 0})
    harness.measure(*series("a", 4, memory="10Gi"), *series("b", 4.1))
    assert harness.feasible(make_pod("p", cpu=1)) == ["a", "c"]
    assert harness.feasible(make_pod("p", cpu=10)) == ["c"]


def test_the_filter_holds_room_for_nominees_and_nobody_is_evicted_in_vain():
    harness = LoadHarness(FIT, *nodes("a"), make_pod("r", cpu=1, node="a", status=OLD))
    harness.measure(*series("a", 5))
    harness.put(make_pod("nominee", cpu=3, priority=5, status={"nominatedNodeName": "a"}))
    assert [harness.feasible(make_pod("p", cpu=cpu)) for cpu in (1, 2)] == [["a"], []]
    assert harness.decide(make_pod("urgent", cpu=10, priority=9)).preemption is None


def test_a_confirmed_pod_counts_once():
    harness, pod = LoadHarness(FIT, *nodes("a")), make_pod("p", cpu=4)
    harness.measure(*series("a", 1))
    harness.put(pod)
    assert harness.outcomes() == [("p", "a")]
    harness.put(bound(pod, "a"))
    assert [harness.feasible(make_pod("q", cpu=cpu)) for cpu in (4, 5)] == [["a"], []]


def source(**provider):
    (found,) = load_sources(configure(load_profile(FIT, PACKING, provider=provider)).profiles)
    return found


def test_history_is_bounded_and_counts_each_reading_once():
    history = History(source())

    def use(now, *readings):
        return (
            history.sample([Reading("cpu", "a", *reading) for reading in readings], now).uses["cpu"].get("a")
        )

    assert use(10, (0, 3), (10, 5)) == Use(10, 5, 4, 1)
    assert use(20, (10, 5), (5, 9), (15, math.nan), (16, -1), (17, math.inf), (1e9, 1)) == Use(10, 5, 4, 1)
    assert use(190) == Use(10, 5, 4, 1)
    assert use(191) is None
    steady = [(201 + i, 0.1) for i in range(MAX_READINGS)]
    assert use(330, (200, 1000), *steady) == Use(200 + MAX_READINGS, 0.1, 0.1, 0)


def test_a_bad_manifest_is_named():
    with pytest.raises(ValueError, match="NodeMetrics 'a': 'lots' is not a quantity"):
        samples_from_manifests([node_metrics("a", cpu="lots")], [source()])


def test_only_enabled_plugins_need_a_source():
    assert load_sources(configure({"pluginConfig": [{"name": PACKING, "args": {}}]}).profiles) == set()
    assert load_sources(configure({}).profiles) == set()


def test_a_trimaran_configuration_carries_over():
    provider = PROMETHEUS | {"token": "hunter2", "insecureSkipVerify": True}
    args = {
        PACKING: {
            "defaultRequests": {"cpu": "2000m"},
            "defaultRequestsMultiplier": "2",
            "targetUtilization": 70,
        },
        VARIATION: {"safeVarianceMargin": 1, "safeVarianceSensitivity": 2},
        RISK: {"smoothingWindowSize": 5, "riskLimitWeights": {"cpu": 0.5, "memory": 0.5}},
    }
    profile = {
        "plugins": {
            "score": {"enabled": [{"name": n} for n in args], "disabled": [{"name": "NodeResourcesFit"}]}
        },
        "pluginConfig": [{"name": n, "args": a | {"metricProvider": provider}} for n, a in args.items()],
    }
    (shared,) = load_sources(configure(profile).profiles)
    assert shared.endpoint.token == "hunter2"
    assert "hunter2" not in repr(shared)
    assert not source(**PROMETHEUS).endpoint.insecure


@pytest.mark.parametrize(
    ("plugin", "args", "complaint"),
    [
        (
            PACKING,
            {"watcherAddress": "http://127.0.0.1:2020"},
            "watcherAddress: load-watcher is not supported",
        ),
        (RISK, {"provider": {"type": "SignalFx", "token": "hunter2"}}, "type: SignalFx is not supported"),
        (FIT, {"provider": {"type": "Prometheus"}}, "address: must be the http or https URL"),
        (
            FIT,
            {"provider": PROMETHEUS | {"address": "http://a..b"}},
            "address: must be the http or https URL",
        ),
        (FIT, {"provider": {"token": "hunter2"}}, "token: needs type: Prometheus"),
        (FIT, {"provider": PROMETHEUS | {"address": "http://me:hunter2@127.0.0.1"}}, "must have no user"),
        (FIT, {"provider": PROMETHEUS | {"address": "http://127.0.0.1?key=hunter2"}}, "must have no user"),
        (FIT, {"provider": PROMETHEUS | {"token": "hunter2\nX: y"}}, "token: must be printable"),
        (FIT, {"provider": PROMETHEUS | {"token": ["hunter2"]}}, "token: expected a string"),
        (FIT, {"provider": PROMETHEUS | {"token": "hunter2", "tokenFile": "t"}}, "together with token"),
        (FIT, {"provider": PROMETHEUS | {"caData": "hunter2"}}, "caData: must be PEM"),
        (FIT, {"provider": PROMETHEUS | {"nodeLabel": "a) or (b"}}, "nodeLabel: must be the name"),
        (FIT, {"provider": {"intervalSeconds": 300}}, "maxAgeSeconds: must be greater"),
        (FIT, {"maxUtilization": {"gpu": 50}}, "maxUtilization: invalid enum value 'gpu'"),
        (PACKING, {"targetUtilization": 0}, "targetUtilization: expected a whole number >= 1"),
        (PACKING, {"defaultRequestsMultiplier": "nan"}, "defaultRequestsMultiplier: must be a number"),
        (PACKING, {"defaultRequests": {"cpu": "x"}}, "defaultRequests.cpu: 'x' is not a quantity"),
        (VARIATION, {"safeVarianceMargin": math.nan}, "safeVarianceMargin: expected a number >= 0"),
        (RISK, {"riskLimitWeights": {"cpu": 2}}, "riskLimitWeights.*expected a number <= 1"),
    ],
)
def test_bad_arguments_are_named_and_secrets_are_not(plugin, args, complaint):
    with pytest.raises(ConfigError, match=complaint) as raised:
        configure(load_profile(plugin, **args))
    assert "hunter2" not in str(raised.value)
