"""What the service writes for a pod names nothing of another namespace. The log keeps the names."""

import json

import pytest
from structlog.testing import capture_logs

from scheduler.engine.effects import EvictVictims, ReportFailure, SendWrites
from scheduler.framework.interface import Wait, Write
from scheduler.kube.errors import NoAnswer, Refused
from scheduler.service.dispatcher import Dispatcher
from scheduler.service.effects.evictor import Evictor
from scheduler.service.effects.reporter import Reporter
from tests.support import make_node, make_pod
from tests.support.engine import built_in, configure, edited, with_args
from tests.support.gangs import make_gang
from tests.support.service import OK, Script, ServiceHarness, refused

NODE = make_node("n", cpu=2)
# Every name and UID of the other tenant contains this.
SECRET = "secret"
BUDGET_REFUSAL = {
    "message": "The disruption budget secret-budget needs 1 healthy pods",
    "details": {"causes": [{"reason": "DisruptionBudget"}]},
}


def make_secret_pod(**fields):
    return make_pod("secret-pod", namespace="secret-team", metadata={"uid": "secret-uid"}, cpu=2, **fields)


def make_secret_gang(size, **fields):
    objects = make_gang("secret-gang", size, cpu=2, **fields)
    return [edited(each, metadata={"namespace": "secret-team"}) for each in objects]


def get_written_text(rig, api):
    """Return the bodies of all requests to the namespace `default`, Events included, as JSON."""
    requests = (*api.requests, *rig.event_api.requests)
    return json.dumps([request.body for request in requests if "/namespaces/default/" in request.path])


async def report_failures(rig):
    """Write the conditions and Events of the engine's failed attempts. Return the text and the log."""
    api = Script(then=OK)
    reporter = Reporter(rig.engine, api, rig.events, rig.tasks)
    with capture_logs() as log_entries:
        for effect in rig.effects(ReportFailure):
            reporter.report(effect)
        await rig.settle()
    return get_written_text(rig, api), log_entries


async def evict_victims(rig, api):
    """Carry out the engine's one eviction, and return the log."""
    (effect,) = rig.effects(EvictVictims)
    with capture_logs() as log_entries:
        Evictor(rig.engine, api, rig.events, rig.tasks, lambda: None).evict(effect)
        await rig.settle()
    return log_entries


def get_redacted_names(log_entries):
    return {each["redacted_names"] for each in log_entries if "redacted_names" in each}


@pytest.mark.parametrize(
    "blocked", [[make_pod("p", cpu=1)], make_gang("g", 1, cpu=1)], ids=["single pod", "gang"]
)
async def test_a_reservation_for_a_waiting_gang_is_anonymous(blocked):
    running = make_pod("running", cpu=1, node="n", priority=5)
    gang = make_secret_gang(1, priority=5)
    rig = ServiceHarness(NODE, running, *gang, profile=with_args(Coscheduling={"saveRoomAfterSeconds": 100}))
    for seconds in (0, 101, 2):
        rig.wait(seconds)
        rig.run()
    rig.put(*blocked)
    text, log_entries = await report_failures(rig)
    assert "1 node(s) had room saved for a workload in another namespace" in text
    assert SECRET not in text
    assert get_redacted_names(log_entries) == {"PodGroup secret-team/secret-gang"}


async def test_a_reservation_for_a_replacement_member_is_anonymous():
    gang = make_secret_gang(2, node="n")
    rig = ServiceHarness(make_node("n", cpu=4), *gang)
    rig.delete(gang[-1])
    rig.wait(1)
    rig.put(make_pod("p", cpu=2))
    text, log_entries = await report_failures(rig)
    assert "had room held for a replacement member of a workload in another namespace" in text
    assert SECRET not in text
    assert get_redacted_names(log_entries) == {"PodGroup secret-team/secret-gang"}


@pytest.mark.parametrize(
    ("preemptor", "expected", "redacted_names"),
    [
        (make_secret_pod(priority=5), "a pod in another namespace", {"Pod secret-team/secret-pod"}),
        (make_pod("urgent", cpu=2, priority=5), "pod default/urgent", set()),
    ],
)
async def test_an_unbound_victim_learns_only_a_name_of_its_own_namespace(preemptor, expected, redacted_names):
    rig = ServiceHarness(NODE, make_pod("p", cpu=2), plugins=[built_in(permit=lambda *_: Wait(60))])
    rig.run()
    rig.put(preemptor)
    text, log_entries = await report_failures(rig)
    assert f"preempted by {expected} while it waited" in text
    assert SECRET not in text
    assert get_redacted_names(log_entries) == redacted_names


async def test_a_victims_event_and_condition_do_not_identify_the_preemptor():
    preemptor = make_secret_pod(priority=5)
    rig, api = ServiceHarness(NODE, make_pod("p", cpu=2, node="n"), preemptor), Script(preemptor, then=OK)
    (log_entry,) = await evict_victims(rig, api)
    text = get_written_text(rig, api)
    assert "DisruptionTarget" in text
    assert "Preempted by a pod in another namespace on node n" in text
    assert SECRET not in text
    assert log_entry["preemptor"] == "secret-team/secret-pod"


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (refused(403, 'pods "secret-pod" is forbidden'), "the API server answered HTTP 403"),
        (Refused(429, json.dumps(BUDGET_REFUSAL).encode()), "a PodDisruptionBudget forbids it"),
        (NoAnswer("no answer for /namespaces/secret-team"), "the request got no answer"),
    ],
)
async def test_a_failed_eviction_does_not_identify_the_victim(error, expected):
    preemptor = make_pod("p", cpu=2, priority=5)
    profile = with_args(DefaultPreemption={"neverViolateBudgets": True})
    rig = ServiceHarness(NODE, make_secret_pod(node="n"), preemptor, profile=profile)
    (log_entry,) = await evict_victims(rig, Script(*[preemptor, error] * 4))
    text, _ = await report_failures(rig)
    assert f"preemption: cannot evict a pod in another namespace: {expected}" in text
    assert SECRET not in text
    assert (log_entry["pod"], log_entry["error"]) == ("secret-team/secret-pod", str(error))


@pytest.mark.parametrize(
    ("path", "is_redacted"),
    [
        ("/api/v1/namespaces/secret-team/configmaps/secret-map", True),
        ("/api/v1/namespaces/secret-team", True),
        ("/api/v1/namespaces/default/configmaps/own", False),
        ("/api/v1/nodes/n", False),
    ],
)
async def test_a_plugins_failed_write_to_another_namespace_is_redacted(monkeypatch, path, is_redacted):
    plugin = built_in(pre_bind=lambda *_: Wait(60, "", (Write("PATCH", path, {}),)))
    rig = ServiceHarness(NODE, make_pod("p"), plugins=[plugin])
    api = Script(refused(403, f"{path} is forbidden"))
    dispatcher = Dispatcher(rig.engine, api, lambda: 30, configure({}), rig.tasks, rig.metrics, lambda: None)
    monkeypatch.setattr(dispatcher.writer, "send", api.send)
    (effect,) = rig.effects(SendWrites)
    dispatcher.carry_out(effect)
    await rig.settle()
    await dispatcher.close()
    text, _ = await report_failures(rig)
    redacted = "cannot write to another namespace: the API server answered HTTP 403"
    assert (redacted if is_redacted else f"{path} is forbidden") in text
    assert SECRET not in text
