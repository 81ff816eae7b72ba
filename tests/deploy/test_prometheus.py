"""A real Prometheus scrapes Berth, loads the chart's alerts and runs the dashboard's queries."""

import json
import re

import pytest

from tests.deploy.chart import EVERYTHING, NAMESPACE, is_ready, only, render
from tests.deploy.prometheus import make_scrape_config
from tests.support import make_node, make_pod, wait_for
from tests.support.admission import refusing_binds
from tests.support.configs import write_config
from tests.support.quotas import CRD, SHARING, make_quota


@pytest.fixture
def quota(cluster):
    cluster.kubectl("apply", "-f", CRD)
    cluster.plane.wait_for_crds()
    yield cluster.create(make_quota("default", {"cpu": 1}))
    cluster.kubectl("delete", "-f", CRD)


def test_alerts_and_dashboard(cluster, quota, start_berth, start_prometheus, tmp_path):
    objects = render(EVERYTHING | {"alerts": {"enabled": True, "pendingSeconds": 1}})
    service, rules = only(objects, "Service"), only(objects, "PrometheusRule")["spec"]
    monitor, job = only(objects, "ServiceMonitor")["spec"], service["metadata"]["name"]
    assert monitor["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
    assert monitor["endpoints"][0]["port"] == service["spec"]["ports"][0]["name"]
    (text,) = next(o for o in objects if "grafana_dashboard" in o["metadata"]["labels"])["data"].values()
    chosen = {"$namespace": NAMESPACE, "$job": job, "$resource": "cpu", "$__rate_interval": "1m"}
    for variable, value in chosen.items():
        text = text.replace(variable, value)
    dashboard = json.loads(text)
    panels = [target["expr"] for panel in dashboard["panels"] for target in panel["targets"]]
    alerts = {rule["alert"]: rule["expr"] for group in rules["groups"] for rule in group["rules"]}

    by_load = {"plugins": {"score": {"enabled": [{"name": "TargetLoadPacking"}]}} | SHARING["plugins"]}
    config_flags = write_config(tmp_path, profiles=[by_load])
    berth = start_berth("--leader-elect", "--metrics-secure", *config_flags, wait=False)
    berth.url = berth.url.replace("http:", "https:")
    berth.wait_until(lambda: is_ready(berth))
    token = cluster.plane.credentials.token
    scrape_config = make_scrape_config(only(objects, "ServiceMonitor"), berth, job, lambda name, key: token)
    ask = start_prometheus([scrape_config], rules)

    def values(query):
        return [float(series["value"][1]) for series in ask("query", query=query)["result"]]

    def active():
        return {alert["labels"]["alertname"]: alert["annotations"] for alert in ask("alerts")["alerts"]}

    # berth_deferred_pods has a series only while a pod is deferred.
    (deferred_query,) = (query for query in panels if "berth_deferred_pods" in query)
    wait_for(lambda: values("leader_election_master_status == 1") and not active(), "a scrape of the leader")
    cluster.create(
        make_node("n"), make_pod("foreign", cpu=4, schedulerName="absent"), make_pod("fits", cpu=1)
    )
    wait_for(lambda: values(deferred_query) == [1], "a deferred pod")
    # This test sets alerts.pendingSeconds to 1.
    assert active().keys() <= {"BerthPodsWaiting"}
    cluster.api.delete("Pod", "foreign")
    cluster.wait_bound("fits")
    cluster.create(make_node("full", cpu=1), make_pod("hog", cpu=2, node="full"), make_pod("too-big", cpu=64))

    expected = {"BerthPodsWaiting", "BerthNodesOvercommitted"}
    firing = wait_for(lambda: (now := active()).keys() == expected and now, "two alerts")
    assert firing["BerthNodesOvercommitted"]["summary"].startswith("The pods on 1 node(s)")
    # The other alerts are quiet here, but what they compare with a threshold must be there.
    compared = (alerts[name].rpartition(">")[0] for name in ("BerthBindErrors", "BerthWatchStale"))
    for query in {*panels, *compared} - {deferred_query}:
        wait_for(lambda query=query: values(query), f"data for {query}")

    scraped = set(ask("label/__name__/values"))
    variables = [v["query"] for v in dashboard["templating"]["list"] if v["type"] == "query"]
    for query in variables:
        selector, label = re.fullmatch(r"label_values\((.*), (\w+)\)", query).groups()
        assert ask(f"label/{label}/values", **{"match[]": selector})
    for query in (*panels, *alerts.values()):
        named = set(re.findall(r"(\w+)\{", query))
        assert named, query
        assert named <= scraped, query
    loaded = [rule for group in ask("rules")["groups"] for rule in group["rules"]]
    assert {rule["name"]: rule["health"] for rule in loaded} == dict.fromkeys(alerts, "ok")

    with refusing_binds(cluster.api, "^refused-", example="refused-probe"):
        cluster.api.create_all(make_pod(f"refused-{i}") for i in range(40))
        # On a busy machine the writes are slow as well, which is an alert of its own.
        summary = "Writes for the pods of 1 namespace(s) are in trouble (refused)."
        wait_for(
            lambda: any(alert["annotations"]["summary"] == summary for alert in ask("alerts")["alerts"]),
            "the refusals' alert",
        )

    berth.kill()
    wait_for(lambda: "BerthNoLeader" in active(), "the alert that nobody leads")
