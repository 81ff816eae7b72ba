"""Extenders' configuration, and what the engine makes of their answers."""

import pytest

from scheduler.config.errors import ConfigError
from scheduler.engine.effects import AskAboutNodes, AskAboutVictims, EvictVictims
from scheduler.framework.extender import Candidate, ExtenderError, Failure, NodeVerdicts, VictimVerdicts
from tests.support import make_node, make_pod
from tests.support.engine import GPU, EngineHarness, configure

URL = "https://extender.example/x"
FILTER = {"urlPrefix": URL, "filterVerb": "filter"}
FOR_GPUS = FILTER | {"managedResources": [{"name": GPU, "ignoredByScheduler": True}]}


@pytest.mark.parametrize(
    ("extenders", "message"),
    [
        ([{"urlPrefix": "extender:80"}], "extenders[0].urlPrefix: must be an http or https URL"),
        ([{"urlPrefix": "http://extender:port"}], "urlPrefix: must be an http or https URL"),
        ([{"urlPrefix": "http://extender..example"}], "urlPrefix: must be an http or https URL"),
        ([FILTER | {"tlsConfig": {"serverName": "a..b"}}], "tlsConfig.serverName: must be a host name"),
        ([FILTER | {"prioritizeVerb": "p"}], "extenders[0].weight: must be greater than 0"),
        ([FILTER | {"bindVerb": "b"}] * 2, "extenders[1].bindVerb: only one extender may bind"),
        ([FILTER | {"httpTimeout": "5"}], "extenders[0].httpTimeout: "),
        ([FILTER | {"managedResources": [{"name": "cpu"}]}], "is not an extended resource"),
        ([FOR_GPUS] * 2, "is managed by two extenders"),
        ([FILTER | {"tlsConfig": {"caFile": "missing.crt"}}], "missing.crt"),
        ([FILTER | {"tlsConfig": {"certFile": "missing.crt", "keyFile": "k"}}], "missing.crt"),
        ([FILTER | {"tlsConfig": {"caData": "bm8="}}], "extenders[0].tlsConfig: cannot be used"),
        ([FILTER | {"tlsConfig": {"certData": "bm8="}}], "must be given together"),
    ],
)
def test_a_bad_configuration(extenders, message):
    with pytest.raises(ConfigError) as caught:
        configure(extenders=extenders)
    assert message in str(caught.value)


def test_defaults_order_and_names():
    specs = [
        FILTER | {"ignorable": True, "httpTimeout": "1m"},
        FILTER | {"urlPrefix": "http://u:p@b.example/"},
    ]
    extenders = configure(extenders=specs).profiles[0].extenders
    assert [(e.name, e.timeout) for e in extenders] == [("http://b.example", 5), (URL, 60)]


def reply(harness, question, answer):
    harness.engine.answer(question.pod.uid, answer)
    return harness.run()


def allowed(names, **fields):
    return NodeVerdicts(frozenset(names), **fields)


def asked(*objects, extender=FILTER):
    harness = EngineHarness(
        make_node("a", cpu=8), make_node("b"), make_node("c", cpu=0), *objects, extenders=[extender]
    )
    (question,) = harness.run()
    return harness, question


@pytest.mark.parametrize(
    ("answer", "node"),
    [(allowed("ab"), "a"), (allowed("b"), "b"), (allowed("ab", scores={"b": 100}), "b")],
)
def test_the_answer_filters_and_scores(answer, node):
    harness, question = asked(make_pod("p", cpu=2))
    assert question.nodes == ("a", "b")
    assert [effect.node for effect in reply(harness, question, answer)] == [node]


@pytest.mark.parametrize(
    ("answer", "reason", "message"),
    [
        (ExtenderError("down"), "SchedulerError", "down"),
        (
            allowed("", failures={"a": Failure("no licence", False)}),
            "Unschedulable",
            "0/3 nodes are available: 1 Insufficient cpu, 1 no licence, "
            "1 node(s) were left out by an extender.",
        ),
    ],
)
def test_a_refusal(answer, reason, message):
    harness, question = asked(make_pod("p", cpu=2))
    (report,) = reply(harness, question, answer)
    assert (report.reason, report.message.partition(" preemption")[0]) == (reason, message)


def test_its_pods_go_one_at_a_time_by_priority_and_others_go_past():
    harness, question = asked(make_pod("first", requests={GPU: 1}), extender=FOR_GPUS)
    leaving = make_pod("leaving", requests={GPU: 1}, priority=9)
    harness.put(make_pod("low", requests={GPU: 1}), leaving, make_pod("plain", cpu=5))
    assert harness.outcomes() == [("plain", "a")]
    harness.put(make_pod("high", requests={GPU: 1}, priority=5))
    harness.delete(leaving)
    assert harness.run() == []
    binding, question = reply(harness, question, allowed("b"))
    assert (binding.pod.name, question.pod.name) == ("first", "high")


def test_a_node_that_filled_during_the_call_is_not_used():
    harness, question = asked(make_pod("p", cpu=2))
    harness.put(make_pod("other", node="b", cpu=4))
    (again,) = reply(harness, question, allowed("b"))
    assert (type(again), again.nodes) == (AskAboutNodes, ("a",))


def test_a_pod_deleted_during_the_call_is_not_bound():
    pod = make_pod("p")
    harness, question = asked(pod)
    harness.delete(pod)
    assert reply(harness, question, allowed("a")) == []


def test_the_nominated_node_is_offered_alone_and_then_all():
    harness, question = asked(make_pod("p", cpu=1, status={"nominatedNodeName": "b"}))
    assert question.nodes == ("b",)
    assert [again.nodes for again in reply(harness, question, allowed(""))] == [("a", "b")]


@pytest.mark.parametrize(
    ("chosen", "evicted"),
    [
        ({"a": ["a1", "a2"]}, ["a1", "a2"]),
        ({"a": ["a1", "a1", "a2", "unknown"]}, ["a1", "a2"]),
        ({"a": ["a1"]}, []),  # makes too little room
        ({"a": ["a1", "a2", "b1"]}, []),  # on another node
        ({"b": ["b1", "boss"]}, []),  # outranks the preemptor
        ({"a": []}, []),
        ({}, []),
    ],
)
def test_only_victims_that_may_go_and_make_room_are_evicted(chosen, evicted):
    pods = [make_pod(n, node=n[0], cpu=4, priority=1, metadata={"uid": n}) for n in ("a1", "a2", "b1")]
    boss = make_pod("boss", node="b", priority=99, metadata={"uid": "boss"})
    nodes = [make_node(name, cpu=8) for name in "ab"]
    extender = {"urlPrefix": URL, "preemptVerb": "preempt"}
    harness, question = asked(*nodes, *pods, boss, make_pod("p", cpu=8, priority=10), extender=extender)
    assert (type(question), sorted(question.candidates)) == (AskAboutVictims, ["a", "b"])
    answer = VictimVerdicts({node: Candidate(tuple(uids), 0) for node, uids in chosen.items()})
    effects = reply(harness, question, answer)
    assert sorted(v.name for e in effects if isinstance(e, EvictVictims) for v in e.victims) == evicted
    assert ("the extenders left no candidate" in effects[0].message) == (not evicted)


def test_a_slow_binder_has_sixteen_pods_decided_ahead_and_holds_up_no_others():
    binder = {"urlPrefix": URL, "bindVerb": "bind", "managedResources": FOR_GPUS["managedResources"]}
    pods = [make_pod(f"gpu-{i}", requests={GPU: 1}) for i in range(20)]
    harness = EngineHarness(make_node("a"), *pods, make_pod("plain"), extenders=[binder])
    binds = harness.run()
    assert [bind.pod.name for bind in binds] == [*(f"gpu-{i}" for i in range(16)), "plain"]
    harness.delete(pods[0])
    assert [bind.pod.name for bind in harness.run()] == ["gpu-16"]
