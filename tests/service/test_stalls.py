"""Long work gives the loop back, and whatever does not is measured and named."""

import asyncio
from types import SimpleNamespace

import pytest
from structlog.testing import CapturingLogger

from scheduler import Plugin, node_filter
from scheduler.cache.rows import Rows
from scheduler.model.kinds import POD
from scheduler.sdk.adapter import adapt
from scheduler.service import dump, problems, watchdog
from tests.kube.test_informer import GONE, Followed, listed, watch
from tests.support import make_node, make_pod
from tests.support.engine import EngineHarness
from tests.support.in_process import parse_object
from tests.support.service import at


@pytest.fixture
def logged(monkeypatch):
    logger = CapturingLogger()
    for module in (dump, problems, watchdog):
        monkeypatch.setattr(module, "log", logger)
    return logger.calls


def spend(seconds):
    """Move the clock on, as work that holds the loop would."""
    asyncio.get_running_loop()._selector.now += seconds


@pytest.mark.parametrize("step", ["list", "sweep", "watch"])
async def test_an_informer_yields_by_the_time_that_it_has_spent(step):
    pods = [at(6, make_pod(f"p{i}", node="a")) for i in range(30)]
    replies = {
        "list": [listed(5, *pods)],
        "sweep": [listed(5, *pods), watch(GONE), listed(9)],
        "watch": [listed(5, *pods), watch(*(("DELETED", pod) for pod in pods))],
    }
    followed = Followed(POD, *replies[step])
    turns = []

    def slowly(obj, now):
        spend(0.004)
        turns.append("object")
        asyncio.get_running_loop().call_soon(turns.append, "|")

    setattr(followed.engine, "upsert" if step == "list" else "delete", slowly)
    await followed.settle()
    assert turns.count("object") == 30
    assert max(run.count("object") for run in "".join(turns).split("|")) == 3


async def test_a_dump_waits_for_the_reader_and_shows_one_moment(logged):
    pod = make_pod("p", cpu="1", node="n")
    harness = EngineHarness(make_node("n"), pod)
    log_stream = SimpleNamespace(crowded=True)
    dumping = asyncio.create_task(dump.dump_cache(harness.engine, log_stream))
    await asyncio.sleep(1)
    assert not logged
    harness.delete(pod)
    log_stream.crowded = False
    await dumping
    node, rest = (call.kwargs for call in logged)
    assert (list(node["pods"].values()), node["requested"]["cpu"], rest["nodes"]) == (["default/p"], 1000, 1)


async def test_the_longest_stall_of_each_second_is_observed():
    stalls = []
    running = asyncio.create_task(watchdog.Watchdog(stalls.append).run())
    for seconds in (0.1, 0.3):
        await asyncio.sleep(0.11)
        spend(seconds)
    await asyncio.sleep(2)
    running.cancel()
    assert stalls == pytest.approx([0.3, 0], abs=watchdog._BEAT_SECONDS)


@pytest.mark.parametrize("form", ["function", "class"])
def test_the_plugin_on_the_stack_is_named_once(logged, form):
    dog = watchdog.Watchdog(print)

    def block():
        for _ in range(10):
            dog.check()

    @node_filter(name="Stuck")
    def function(pod, node):
        block()

    class Class(Plugin):
        name = "Stuck"

        def pre_filter(self, pod, cluster):
            block()

    adapter = adapt(function if form == "function" else Class)
    plugin = adapter(adapter.spec.args())
    cluster = EngineHarness(make_node("n")).engine.cluster
    state = plugin.pre_filter(parse_object(make_pod("p")), cluster)
    if form == "function":
        plugin.filter(state, Rows(cluster))
    assert [call.kwargs["plugin"] for call in logged] == ["Stuck"]


def test_a_stall_outside_any_plugin_is_logged_too(logged):
    dog = watchdog.Watchdog(print)
    for _ in range(3):
        dog.check()
    assert [call.args for call in logged] == [("the event loop is blocked",)]


def test_a_running_pods_problem_is_logged_once(logged):
    warnings = problems.RunningPodProblems()
    pod = parse_object(make_pod("p", cpu="lots", node="n"))
    warnings.notice(pod)
    warnings.notice(pod)
    assert [call.kwargs for call in logged] == [{"pod": "default/p", "node": "n", "problem": pod.problem}]
