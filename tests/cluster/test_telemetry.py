"""Metrics, probes and logs."""

import re
from pathlib import Path

from tests.support import make_node, make_pod, wait_for
from tests.support.scraping import families, fetch, metric, records

DOCS = Path(__file__).parents[2] / "docs" / "metrics.md"


def shape(family):
    labels = {label for sample in family.samples for label in sample.labels}
    bounds = {float(sample.labels["le"]) for sample in family.samples if "le" in sample.labels}
    return family.type, sorted(labels), sorted(bounds)


def test_metrics_have_kube_schedulers_names_labels_and_buckets(cluster, start_berth, supervise):
    cluster.create(make_node("n1"), make_node("n2"))
    berth = start_berth("--leader-elect")
    upstream = supervise(cluster.plane.start_kube_scheduler({"leaderElection": {"leaderElect": True}}))
    for name in ("berth", "default-scheduler"):
        cluster.create(make_pod(f"{name}-big", cpu=100, schedulerName=name))
        # kube-scheduler times plugins in a random tenth of its cycles.
        cluster.api.create_all(make_pod(f"{name}-{i}", schedulerName=name) for i in range(100))

    def scrape(process):
        found = families(process, cluster.plane.credentials.ca_file)
        return {name: family for name, family in found.items() if family.samples}

    wait_for(lambda: metric(berth, "scheduler_schedule_attempts_total", result="scheduled") == 100)
    cluster.wait_pending("berth-big")
    ours = scrape(berth)
    shared = {name for name in ours if not name.startswith(("berth_", "process_"))}
    assert len(shared) >= 15
    wait_for(lambda: shared <= scrape(upstream).keys(), f"kube-scheduler to export {sorted(shared)}")
    theirs = scrape(upstream)
    assert {name: shape(ours[name]) for name in shared} == {name: shape(theirs[name]) for name in shared}

    assert metric(berth, "scheduler_pending_pods", queue="unschedulable") == 1
    assert metric(berth, "scheduler_unschedulable_pods", plugin="NodeResourcesFit", profile="berth") == 1
    assert metric(berth, "scheduler_pod_scheduling_sli_duration_seconds_count") == 100
    assert metric(berth, "berth_binds_total", result="bound") == 100
    assert metric(berth, "berth_overcommitted_nodes") == 0
    assert [name for name in ours if not name.startswith("process_") and name not in DOCS.read_text()] == []


def test_probes_and_the_json_log(cluster, berth):
    assert [fetch(berth, path) for path in ("/healthz", "/livez", "/readyz")] == [(200, "ok")] * 3
    assert fetch(berth, "/other")[0] == 404
    cluster.create(make_node("n1"), make_pod("a"))
    (bound,) = wait_for(lambda: [record for record in records(berth) if record["event"] == "bound"])
    assert bound.pop("time").endswith("Z")
    assert bound == {"event": "bound", "level": "info", "pod": "default/a", "node": "n1"}


def test_the_console_log_is_plain_text_off_a_terminal(cluster, start_berth):
    berth = start_berth("--log-format=console")
    cluster.create(make_node("n1"), make_pod("a"))
    wait_for(lambda: re.search(r"^[\d:]{8} \[info *\] bound +pod=default/a node=n1$", berth.log(), re.M))
    assert "\x1b" not in berth.log()
