"""Plugins written against the public API: what they see, what is checked, and how they load."""

import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pytest

import scheduler
from scheduler import SKIP, Binding, Evict, Plugin, Reject, Wait, Write, node_filter, node_score
from scheduler.cli import main
from scheduler.config.user_plugins import load_plugins
from scheduler.engine.effects import BindPod, EvictVictims, ReportFailure, ReportPluginError, SendWrites
from scheduler.sdk.adapter import adapt
from tests.support import make_node, make_pod
from tests.support.engine import EngineHarness, bound, edited, named, with_args
from tests.support.gangs import make_gang

EXAMPLES = Path(__file__).parents[2] / "deploy" / "examples" / "plugins"
PRICE = "example.com/hourly-price"


def bench_with(*plugins, objects=(), **options):
    return EngineHarness(
        make_node("a"), make_node("b"), *objects, plugins=[adapt(p) for p in plugins], **options
    )


def plugin(**methods):
    return type("Mine", (Plugin,), {"name": "Mine", **methods})


def of_type(effects, *kinds):
    return [effect for effect in effects if isinstance(effect, kinds)]


def test_the_public_api_is_these_names_and_costs_nothing_to_import():
    promised = (
        "SKIP Args Binding Cluster Evict Node Nodes Plugin Pod Reject Skip Wait Write node_filter node_score"
    )
    assert scheduler.__all__ == promised.split()
    assert scheduler.Cluster.__module__ == "scheduler.sdk.views"
    assert scheduler.Plugin.__module__ == "scheduler.sdk.authoring"
    assert all(getattr(scheduler, name) for name in scheduler.__all__)
    code = "import sys, scheduler.cli; sys.exit('numpy' in sys.modules or 'msgspec' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def one_per_team(pre):
    @node_filter("OnePerTeam", pre=(lambda pod: pod.labels.get("team", SKIP)) if pre else None)
    def rule(given, node):
        rule.calls.append(node.name)
        team = given if pre else given.labels.get("team")
        if "closed" in node.labels:
            return Reject("node(s) were closed")
        if team and any(other.labels.get("team") == team for other in node.pods):
            return Reject("node(s) had a pod of the team")
        return None

    rule.calls = []
    return rule


@pytest.mark.parametrize("pre", [False, True])
def test_a_per_node_filter_serves_preemption_and_nominees(pre):
    red = {"labels": {"team": "red"}}
    residents = make_pod("old", node="a", **red), make_pod("bystander", node="a"), make_pod("x", node="b")
    harness = bench_with(one_per_team(pre), objects=[make_node("b", labels={"closed": ""}), *residents])
    assert harness.decide(make_pod("p", **red)).message == (
        "0/2 nodes are available: 1 node(s) had a pod of the team, 1 node(s) were closed. "
        "preemption: 0/2 nodes are available: 1 No preemption victims found for incoming pod, "
        "1 Preemption is not helpful for scheduling."
    )
    harness.put(make_pod("urgent", priority=9, **red))
    (eviction,) = of_type(harness.run(), EvictVictims)
    assert [victim.name for victim in eviction.victims] == ["old"]
    harness.delete(residents[0])
    assert harness.feasible(make_pod("p", **red)) == []
    assert harness.feasible(make_pod("p", labels={"team": "blue"})) == ["a"]


def test_with_pre_only_changed_nodes_are_asked_again():
    rule = one_per_team(pre=True)
    harness = bench_with(rule, objects=[make_node(f"n{i}") for i in range(18)])
    pod = make_pod("p", labels={"team": "red"})
    assert [len(harness.feasible(pod)) for _ in range(3)] == [20] * 3
    assert len(rule.calls) == 20
    rule.calls.clear()
    harness.put(make_pod("old", node="n3", labels={"team": "red"}), make_node("b", labels={"closed": ""}))
    assert len(harness.feasible(pod)) == 18
    assert len(harness.feasible(make_pod("no-team"))) == 20
    assert rule.calls == ["b", "n3"]


def test_without_pre_each_pod_is_asked_about_but_only_on_nodes_that_pass_the_rest():
    rule = one_per_team(pre=False)
    harness = bench_with(rule, objects=[make_node("b", unschedulable=True)])
    assert harness.feasible(make_pod("p")) == harness.feasible(make_pod("q")) == ["a"]
    assert rule.calls == ["a", "a"]


def test_messages_that_name_their_node_are_bounded():
    rule = node_filter("Chatty")(lambda pod, node: Reject(f"not {node.name}"))
    reasons = bench_with(rule, objects=[make_node(f"n{i}") for i in range(98)]).reasons(make_pod("p"))
    assert reasons.count("1 not ") == 32
    assert reasons.endswith("68 node(s) were rejected by Chatty")


@pytest.mark.parametrize("pre", [None, lambda pod: None])
def test_a_per_node_score_follows_the_pods_on_each_node(pre):
    rule = node_score("Busy", pre=pre)(lambda _, node: node.requested("cpu") / 40 + node.requested("pods"))
    harness = bench_with(rule)
    assert harness.scores(make_pod("p"), "Busy") == [0, 0]
    harness.put(make_pod("old", cpu="1100m", node="b"))
    assert harness.scores(make_pod("p"), "Busy") == [0, 28]


def test_an_array_filter_is_resolvable_only_if_it_looks_at_pods():
    def crowded(self, pod, nodes):
        yield nodes.count(pod.namespace, {"app": "db"}) > 0, "node(s) had a database"

    def small(self, pod, nodes):
        yield nodes.allocatable("cpu") < 8000, "node(s) were small"

    residents = [make_pod(f"db-{node}", node=node, labels={"app": "db"}) for node in "ab"]
    urgent = make_pod("p", priority=9)
    assert bench_with(plugin(filter=crowded), objects=residents).decide(urgent).preemption
    message = bench_with(plugin(filter=small), objects=residents).decide(urgent).message
    assert "2 node(s) were small" in message
    assert "2 Preemption is not helpful" in message


def test_a_plugin_cannot_spoil_the_cache_or_the_memo():
    def score(self, state, nodes):
        amounts = nodes.allocatable("cpu")
        amounts //= 100
        return amounts

    def normalize(self, state, scores):
        scores *= 2
        return scores

    harness = bench_with(plugin(cacheable=True, pre_score=lambda *_: 0, score=score, normalize=normalize))
    assert [harness.scores(make_pod("p", cpu=4), "Mine") for _ in range(2)] == [[80, 80]] * 2


def test_every_extension_point_can_be_used():
    seen = []

    def note(point, answer=None):
        return lambda self, *_: seen.append(point) or answer

    write = Write("PATCH", "/api/v1/nodes/a", {"metadata": {"labels": {"warm": "yes"}}})
    answers = iter([Wait(5, "warming", (write,)), None])
    mine = plugin(
        **{point: note(point) for point in ("pre_enqueue", "pre_filter", "pre_score", "reserve", "permit")},
        sort_key=note("sort_key", (1,)),
        filter=note("filter", []),
        score=note("score", [100, 0]),
        pre_bind=lambda *_: seen.append("pre_bind") or next(answers),
        bind=note("bind", Binding({"by": "mine"})),
        post_bind=note("post_bind"),
    )
    enabled = {"enabled": named("Mine"), "disabled": named("PrioritySort", "DefaultBinder")}
    pod = make_pod("p")
    harness = bench_with(mine, objects=[pod], profile={"plugins": {"multiPoint": enabled}})
    assert [effect.writes for effect in of_type(harness.run(), SendWrites)] == [(write,)]
    harness.wait(1)
    (bind,) = of_type(harness.run(), BindPod)
    assert (bind.node, bind.annotations) == ("a", {"by": "mine"})
    harness.put(bound(pod, "a"))
    order = "pre_enqueue sort_key pre_filter filter pre_score score reserve permit pre_bind bind post_bind"
    assert list(dict.fromkeys(seen)) == order.split()


def test_a_post_filter_may_evict_and_is_not_asked_while_its_victims_leave():
    def post_filter(self, pod, reasons, cluster):
        assert reasons == {"a": "Insufficient cpu", "b": "Insufficient cpu"}
        return Evict(np.array(["a", "b"])[1], cluster.node("b").pods)

    profile = {"plugins": {"multiPoint": {"enabled": named("Mine"), "disabled": named("DefaultPreemption")}}}
    residents = [make_pod(f"old-{node}", cpu=4, node=node) for node in "ab"]
    harness = bench_with(plugin(post_filter=post_filter), objects=residents, profile=profile)
    harness.put(make_pod("equal", cpu=1), make_pod("urgent", cpu=1, priority=1))
    effects = harness.run()
    assert [[victim.name for victim in e.victims] for e in of_type(effects, EvictVictims)] == [["old-b"]]
    assert type(of_type(effects, EvictVictims)[0].node) is str
    assert "victims must be pods of lower priority" in of_type(effects, ReportFailure)[1].message
    assert harness.decide(make_pod("other", cpu=1, priority=1)).preemption
    harness.delete(residents[1])
    assert harness.outcomes() == [("urgent", "b")]


def exits(*_):
    sys.exit(3)


def edits(pod, node):
    node.labels["mine"] = "yes"


@pytest.mark.parametrize(
    ("faulty", "point", "problem"),
    [
        (node_filter("Mine")(lambda pod, node: True), "Filter", "returned bool, not Reject or None"),
        (node_filter("Mine")(lambda pod, node: Reject(7)), "Filter", "a message must be a string, not int"),
        (node_filter("Mine")(edits), "Filter", "cannot be changed (test_user_plugins.py, line "),
        (node_filter("Mine", pre=lambda pod: [])(lambda *_: None), "PreFilter", "must be hashable"),
        (node_score("Mine")(lambda pod, node: None), "Score", "returned None, not a number"),
        (node_score("Mine")(lambda pod, node: "50"), "Score", "returned str, not a number"),
        (node_score("Mine")(lambda pod, node: 101), "Score", "a score of 101 is not from 0 to 100"),
        (plugin(score=lambda *_: np.array([1, np.nan])), "Score", "a score of nan is not from 0 to 100"),
        (plugin(score=lambda *_: [1, 2], normalize=lambda *_: [-1, 0]), "Score", "a score of -1 is not"),
        (plugin(score=lambda *_: 50), "Score", "needs one number for each of 2 nodes, not int64 of shape ()"),
        (plugin(score=exits), "Score", "SystemExit: 3"),
        (plugin(filter=lambda *_: np.ones(2, bool)), "Filter", "must yield pairs of a mask and a message"),
        (plugin(filter=lambda *_: [([0, 1], "no")]), "Filter", "needs one bool for each of 2 nodes"),
        (plugin(filter=lambda *_: map(exits, "x")), "Filter", "SystemExit: 3"),
        (plugin(reserve=lambda *_: Wait(1)), "Reserve", "returned Wait, not Reject or None"),
        (plugin(permit=lambda *_: sys.exit("half \udc80")), "Permit", "SystemExit: half ?"),
        (plugin(permit=exits), "Permit", "SystemExit: 3"),
        (plugin(permit=lambda *_: Wait("1")), "Permit", "returned str, not a number"),
        (plugin(permit=lambda *_: Wait(float("inf"))), "Permit", "timeout must be from 0 to 900 seconds"),
        (
            plugin(pre_bind=lambda *_: Wait(1, "", [Write("PUT", "/api/v1/a b", {})])),
            "PreBind",
            "a Write's path",
        ),
        (plugin(pre_enqueue=lambda *_: False), "PreEnqueue", "returned bool, not Reject or None"),
    ],
)
def test_a_faulty_plugin_fails_the_attempt_under_its_name(faulty, point, problem):
    harness = bench_with(faulty, objects=[make_pod("p")])
    (report,) = harness.run()
    assert isinstance(report, ReportFailure | ReportPluginError)
    assert report.message.startswith(f'running {point} plugin "Mine": ')
    assert problem in report.message
    assert not harness.engine.cluster.pods


def test_annotations_that_cannot_be_sent_fail_the_attempt():
    mine = plugin(bind=lambda *_: Binding({"file": "half \udc80"}))
    profile = {"plugins": {"bind": {"enabled": named("Mine"), "disabled": named("*")}}}
    (report,) = bench_with(mine, objects=[make_pod("p")], profile=profile).run()
    assert report.message.startswith('running Bind plugin "Mine": UnicodeEncodeError')


def test_a_bad_sort_key_does_not_reach_the_queue():
    mine = plugin(sort_key=lambda self, pod, at: ("x",) if pod.name == "bad" else (at,))
    profile = {"plugins": {"queueSort": {"enabled": named("Mine"), "disabled": named("*")}}}
    harness = bench_with(mine, objects=[make_pod("bad"), make_pod("good")], profile=profile)
    assert [name for name, node in harness.outcomes() if node] == ["good", "bad"]


HEAD = "from scheduler import *\n"
WITH_ARGS = """from __future__ import annotations
from scheduler import *
class Limits(Args):
    most_pods: int = 1
    def __post_init__(self):
        if self.most_pods == 13: raise ValueError("is unlucky")
        if self.most_pods == 14: raise KeyError("boom")
@node_score("Mine")
def mine(pod, node, args: Limits): return 1
"""


@pytest.mark.parametrize(
    ("source", "args", "problem"),
    [
        (None, {}, "mine.py: cannot be read: No such file or directory"),
        ("\ndef (", {}, "mine.py: SyntaxError: invalid syntax (line 2)"),
        ("import absent_module", {}, "No module named 'absent_module' (mine.py, line 1)"),
        ("raise SystemExit", {}, "mine.py: SystemExit (mine.py, line 1)"),
        (HEAD, {}, "mine.py: defines no plugin"),
        (HEAD + "@node_score\ndef f(pod, node): ...", {}, "node_score needs the plugin's name"),
        (HEAD + "@node_score('Mine')\ndef f(node): ...", {}, "f must take (pod, node)"),
        (HEAD + "@node_score('Mine')\nasync def f(pod, node): ...", {}, "f must not be async"),
        (HEAD + "@node_score('Mine')\ndef f(pod, node, args): ...", {}, "must be annotated with a subclass"),
        (HEAD + "@node_score('NodeName')\ndef f(pod, node): ...", {}, "named 'NodeName', from Berth itself"),
        (HEAD + "class P(Plugin): ...", {}, "P needs a name"),
        (
            HEAD + "class Mine(Plugin):\n name='Mine'\n def fliter(s, a, b): ...",
            {},
            "has none of the methods",
        ),
        (HEAD + "class Mine(Plugin):\n name='Mine'\n def permit(s, pod): ...", {}, "Mine.permit must take"),
        (WITH_ARGS, {"mostPod": 1}, "args: unknown field 'mostPod'; did you mean 'mostPods'?"),
        (WITH_ARGS, {"mostPods": "x"}, "args.mostPods: expected a whole number, got a string"),
        (WITH_ARGS, {"mostPods": 13}, "args: is unlucky"),
        (WITH_ARGS, {"mostPods": 14}, "plugin Mine failed to start: KeyError: 'boom'"),
    ],
)
def test_what_cannot_load_is_named_and_exits_with_2(tmp_path, capsys, monkeypatch, source, args, problem):
    monkeypatch.setattr("scheduler.telemetry.logs.configure", lambda *_: nullcontext())
    file, config = tmp_path / "mine.py", tmp_path / "config.yaml"
    if source is not None:
        file.write_text(source)
    header = "apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\n"
    config.write_text(f"{header}profiles: [{with_args(Mine=args)}]")
    assert main(["run", f"--plugin={file}", f"--config={config}", f"--kubeconfig={tmp_path}/none"]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert problem in line


def test_a_folder_loads_as_the_kubelet_mounts_it(tmp_path):
    (tmp_path / "..data").mkdir()
    (tmp_path / "..data" / "queue.py").write_text(WITH_ARGS)
    (tmp_path / "queue.py").symlink_to("..data/queue.py")
    (tmp_path / "README").write_text("not Python")
    assert [cls.spec.name for cls in load_plugins([tmp_path, tmp_path / "queue.py"])] == ["Mine"]
    assert not list(tmp_path.rglob("__pycache__"))


def example_bench(name, *objects, **args):
    chosen = [cls for cls in load_plugins([EXAMPLES]) if cls.spec.name == name]
    return EngineHarness(*objects, plugins=chosen, profile=with_args(**{name: args}))


def test_cheaper_node_compares_the_price_of_a_cpu():
    offers = {"a": (4, "0.4"), "b": (16, "0.8"), "c": (4, "cheap"), "d": (4, "-1"), "e": (4, "nan")}
    nodes = [make_node(name, cpu=cpu, labels={PRICE: price}) for name, (cpu, price) in offers.items()]
    harness, pod = example_bench("CheaperNode", *nodes, make_node("f")), make_pod("p")
    assert harness.scores(pod, "CheaperNode") == [50, 100, 0, 0, 0, 0]
    harness.put(make_node("f", labels={PRICE: "0"}))
    assert harness.scores(pod, "CheaperNode") == [0, 0, 0, 0, 0, 100]
    assert example_bench("CheaperNode", *nodes[:2], per="").scores(pod, "CheaperNode") == [100, 50]
    assert example_bench("CheaperNode", *nodes[2:]).scores(pod, "CheaperNode") == [0, 0, 0]


def test_start_limit_lets_waiting_pods_through_as_others_start():
    pods = {f"p{i}": make_pod(f"p{i}") for i in range(7)}
    harness = example_bench("StartLimit", make_node("a"), *pods.values(), maxStarting=2)
    for expected in (2, 2, 2, 1):
        starting = [bound(pods[name], node) for name, node in harness.outcomes()]
        assert len(starting) == expected
        harness.put(*starting)
        harness.wait(2)
        assert not harness.outcomes()
        harness.put(*(edited(pod, status={"phase": "Running"}) for pod in starting))
        harness.wait(0.1)
    assert not harness.engine.waiting


def test_start_limit_frees_the_turn_of_a_failed_bind_and_lets_gangs_pass():
    harness = example_bench("StartLimit", make_node("a"), make_pod("p"), make_pod("q"), maxStarting=1)
    (bind,) = harness.run()
    harness.engine.abandon(bind.pod.uid, bind.attempts, "denied", 0)
    harness.wait(0.1)
    assert harness.outcomes() == [("p", None), ("q", "a")]
    harness.put(*make_gang("g", 3))
    assert [node for _, node in harness.outcomes()] == ["a"] * 3
