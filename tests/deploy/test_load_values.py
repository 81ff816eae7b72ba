"""The chart's part in scheduling by measured load."""

import pytest

from deploy.generate import DEPLOY
from tests.deploy.chart import only, render
from tests.support import make_node, make_pod, wait_for
from tests.support.load import load_profile, node_metrics, serve_node_metrics
from tests.support.scraping import metric

PROMETHEUS = {"type": "Prometheus", "address": "http://127.0.0.1:9090"}


@pytest.mark.parametrize(
    ("profile", "granted", "alerted"),
    [
        ({}, False, False),
        ({"plugins": {"score": {"enabled": [{"name": "TargetLoadPacking"}]}}}, True, True),
        (load_profile("NodeLoadFit", provider=PROMETHEUS), False, True),
    ],
)
def test_the_permission_and_the_alert_follow_the_configuration(profile, granted, alerted):
    objects = render({"config": {"profiles": [profile]}, "alerts": {"enabled": True}})
    assert ("metrics.k8s.io" in str(only(objects, "ClusterRole", "berth")["rules"])) == granted
    assert ("berth_load_source_up" in str(only(objects, "PrometheusRule"))) == alerted


def test_the_secret_is_mounted():
    pod = only(render({"load": {"prometheusSecret": "reader"}}), "Deployment")["spec"]["template"]["spec"]
    assert {"name": "prometheus", "secret": {"secretName": "reader"}} in pod["volumes"]
    mount = {"name": "prometheus", "mountPath": "/var/run/secrets/prometheus", "readOnly": True}
    assert mount in pod["containers"][0]["volumeMounts"]


def test_the_example_works_with_the_charts_permissions(cluster, install):
    release = install({"load": {"metricsAPI": True}})
    serve_node_metrics(cluster.plane)
    cluster.create(make_node("hot"), node_metrics("hot", cpu=3, memory="1Gi"))
    cluster.create(make_node("quiet"), node_metrics("quiet", cpu="100m", memory="1Gi"))
    cluster.create(make_pod("idler", cpu=2, node="quiet", status={"phase": "Running"}))
    cluster.kubectl("apply", "-f", DEPLOY / "profiles" / "real-load.yaml")
    reader = release.as_metrics_reader(release.start())
    wait_for(lambda: metric(reader, "berth_load_source_up") == 1, "readings")
    cluster.create(make_pod("p", cpu=1, schedulerName="real-load"))
    assert cluster.wait_bound("p") == "quiet"
