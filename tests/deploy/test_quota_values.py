"""The chart's values for quotas, and that only those who use quotas need the rights."""

from collections import Counter

import pytest
import yaml

from deploy.generate import DEPLOY
from scheduler.config.load import parse_config
from tests.deploy.chart import CHART, only, render
from tests.support import make_node, make_pod, wait_for
from tests.support.quotas import ELASTIC_QUOTA, SHARING, make_quota
from tests.support.scraping import fetch, metric, records

ON = {"quotas": {"enabled": True}}
NAMED = [{"name": "CapacityScheduling"}]
ROLE = "rbac.authorization.k8s.io/v1/ClusterRole"


@pytest.mark.parametrize(
    ("plugins", "mentions", "is_on"),
    [
        (None, 1, True),
        (
            {"preFilter": {"enabled": [{"name": "NodePorts"}], "disabled": [{"name": "NodeAffinity"}]}},
            1,
            True,
        ),
        ({"preFilter": {"enabled": NAMED}}, 1, True),
        ({"multiPoint": {"enabled": NAMED}}, 1, True),
        ({"multiPoint": {"enabled": NAMED}, "preFilter": {"disabled": [{"name": "*"}]}}, 2, True),
        ({"postFilter": {"enabled": NAMED}}, 2, True),
        ({"multiPoint": {"disabled": NAMED}}, 1, False),
        ({"preFilter": {"disabled": NAMED}}, 1, False),
    ],
)
def test_one_value_turns_quotas_on_in_every_profile_that_does_not_refuse(plugins, mentions, is_on):
    profiles = [{"schedulerName": "a"}, {"schedulerName": "b"} | ({"plugins": plugins} if plugins else {})]
    text = only(render(ON | {"config": {"profiles": profiles}}), "ConfigMap")["data"]["config.yaml"]
    assert [each.sharing is not None for each in parse_config(text.encode()).profiles] == [True, is_on]
    rendered = yaml.safe_load(text)["profiles"][1]["plugins"]
    assert str(rendered).count("CapacityScheduling") == mentions
    for point, lists in (plugins or {}).items():
        for name, given in lists.items():
            assert rendered[point][name][: len(given)] == given


def test_the_rights_come_with_the_plugin_and_the_crd_only_when_asked_for():
    assert "elasticquotas" not in str(render())
    for values in (ON, {"config": {"profiles": [SHARING]}}):
        objects = render(values)
        assert "elasticquotas/status" in str(only(objects, "ClusterRole", "berth"))
        assert "CustomResourceDefinition" not in [obj["kind"] for obj in objects]


def complaints(berth):
    return [record for record in records(berth) if record["level"] not in ("info", "debug")]


def test_the_example_borrows_and_reclaims(cluster, supervise, install, kubelet):
    release = install({"quotas": {"enabled": True, "installCRD": True}})
    cluster.plane.wait_for_crds()
    cluster.create(make_node("n", cpu=8))
    cluster.kubectl("apply", "-f", DEPLOY / "examples" / "quotas")
    supervise(cluster.plane.start_controller_manager(["deployment", "replicaset"]))
    berth = release.start()

    def used():
        return [each.get("status", {}).get("used", {}).get("cpu") for each in cluster.api.list(ELASTIC_QUOTA)]

    def running():
        pods = cluster.api.list("Pod", fieldSelector="status.phase=Running")
        return Counter(pod["metadata"]["namespace"] for pod in pods)

    wait_for(lambda: used() == ["8", "0"], "research to borrow")
    cluster.kubectl("-n", "serving", "scale", "deployment", "api", "--replicas=2")
    wait_for(lambda: used() == ["6", "2"] and running() == {"research": 6, "serving": 2}, "the reclaim")
    # This one needs kopf to have seen the change.
    cluster.api.set_status(ELASTIC_QUOTA, "serving", "serving", status={"used": {"cpu": "9", "memory": "1"}})
    wait_for(lambda: cluster.api.get(ELASTIC_QUOTA, "serving", "serving")["status"] == {"used": {"cpu": "2"}})
    assert cluster.kubectl("get", "eq", "-n", "serving").split()[:9] == [
        *("NAME", "USED", "MIN", "MAX", "AGE", "WARNING"),
        *("serving", '{"cpu":"2"}', '{"cpu":"4"}'),
    ]
    assert complaints(berth) == []


def test_without_the_rights_only_those_who_turn_quotas_on_notice(cluster, install):
    release = install({"quotas": {"installCRD": True}})
    cluster.plane.wait_for_crds()
    cluster.create(make_node("n"), make_quota("default", most={"cpu": 1}), make_pod("plain", cpu=2))
    berth = release.start()
    assert cluster.wait_bound("plain") == "n"
    reader = release.as_metrics_reader(berth)
    assert (complaints(berth), metric(reader, "rest_client_requests_total", code="403")) == ([], 0)

    header = {"apiVersion": "berth.dev/v1alpha1", "kind": "SchedulerProfile", "metadata": {"name": "teams"}}
    cluster.create(make_pod("shared", schedulerName="teams"), header | {"spec": SHARING})
    assert "cannot list and watch elasticquotas.scheduling.x-k8s.io" in cluster.wait_pending("shared")
    cluster.create(make_pod("another"))
    assert (cluster.wait_bound("another"), fetch(berth, "/readyz")[0]) == ("n", 200)
    warnings = wait_for(lambda: complaints(berth), "a warning")
    assert warnings[0]["resource"] == "elasticquotas.scheduling.x-k8s.io"
    berth.kill()

    role = cluster.api.get(ROLE, "berth")
    release.helm("upgrade", CHART, "--reset-then-reuse-values", "--set=quotas.enabled=true")
    cluster.api.patch(ROLE, role["metadata"]["name"], body={"rules": role["rules"]})
    reader = release.as_metrics_reader(release.start(wait=False))
    obstacle = "missing permission: list elasticquotas.scheduling.x-k8s.io"
    wait_for(lambda: obstacle in fetch(reader, "/readyz")[1], "the missing right to be named")
