"""The differences that the comparison of decisions words its way around are real."""

from tests.differential.later_fixes import with_selectors_emptied, with_selectors_spelt_out
from tests.differential.oracle import Judged, Stored, play
from tests.differential.profiles import configuration
from tests.differential.scenario import Probe, Scenario
from tests.support import make_container, make_node, make_pod
from tests.support.engine import HOSTNAME, EngineHarness, spread


def test_kube_scheduler_ignores_an_empty_spread_selector_and_a_resized_init_container(shared_cluster):
    def spreading():
        return {"topologySpreadConstraints": [spread("", HOSTNAME, labelSelector={})]}

    held = {"name": "init", "image": "pause", "resources": {"requests": {"cpu": "3"}}}
    shrinking = make_pod(
        "shrinking",
        node="n1",
        initContainers=[make_container("init", cpu=1)],
        status={"initContainerStatuses": [held]},
    )
    probes = [
        make_pod("empty", **spreading()),
        make_pod("spelt-out", **with_selectors_spelt_out(spreading())),
        make_pod("large", cpu=2),
    ]
    scenario = Scenario([make_node("n1"), make_node("n2"), shrinking], list(map(Probe, probes)))
    history = play(shared_cluster, scenario, configuration([{"schedulerName": "berth"}]))

    bench = EngineHarness(*(event.obj for event in history if isinstance(event, Stored)))
    judged = [event for event in history if isinstance(event, Judged)]
    assert [sorted(event.verdict.feasible) for event in judged] == [["n1", "n2"], ["n2"], ["n1", "n2"]]
    assert [bench.feasible(event.pod) for event in judged] == [["n2"]] * 3
    (emptied,) = with_selectors_emptied(judged[1].pod)["spec"]["topologySpreadConstraints"]
    assert emptied["labelSelector"] == {"matchExpressions": []}
