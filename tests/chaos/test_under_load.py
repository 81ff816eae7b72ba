"""A busy Berth that is asked for its health."""

from tests.chaos.rig import TIMEOUT_SECONDS, empty
from tests.chaos.workload import pod
from tests.support import make_node, wait_for
from tests.support.scraping import fetch, metric

# Makes every decision take 20 ms, so that the scheduling loop is never idle.
SLOW_PLUGIN = """
import time
from scheduler import node_filter

@node_filter("Slow")
def slow(pod, node):
    time.sleep(0.02)
"""
CONFIG = """
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles: [{plugins: {multiPoint: {enabled: [{name: Slow}]}}}]
"""


def test_probes_answer_while_the_backlog_is_worked_off(plane, tmp_path):
    (tmp_path / "slow.py").write_text(SLOW_PLUGIN)
    (tmp_path / "config.yaml").write_text(CONFIG)
    empty(plane.api)
    plane.api.create_all([make_node("n", pods=1000), *(pod(f"pod-{i}") for i in range(300))])
    arguments = [
        "--leader-elect=false",
        "--plugin",
        tmp_path / "slow.py",
        "--config",
        tmp_path / "config.yaml",
    ]
    berth = plane.start_berth(*arguments)

    def backlog():
        return metric(berth, "scheduler_pending_pods", queue="active")

    try:
        before = wait_for(
            lambda: (left := backlog()) < 300 and left, "the first decision", timeout=TIMEOUT_SECONDS
        )
        for path in ("/livez", "/healthz", "/readyz"):
            assert fetch(berth, path) == (200, "ok")
        # Counted in decisions rather than seconds, so that a busy machine makes no difference.
        assert 0 < backlog() < before
    finally:
        berth.kill()
