"""A tenant who reads everything in its own namespace finds no name or UID of another namespace."""

import json

import pytest

from tests.support import make_node, make_pod, wait_for, wait_logged
from tests.support.admission import refusing_deletion
from tests.support.builders import make_priority_class
from tests.support.configs import write_config
from tests.support.gangs import CRD as POD_GROUP_CRD
from tests.support.gangs import make_gang
from tests.support.quotas import CRD as QUOTA_CRD
from tests.support.quotas import SHARING, make_quota
from tests.support.scraping import metric

# Every name that belongs to the other tenant contains SECRET. The observed tenant has `default`.
SECRET = "secret"
OTHER_NAMESPACE = "secret-team"
GPU = "example.com/gpu"


@pytest.fixture
def custom_resources(cluster):
    cluster.kubectl("apply", "-f", str(POD_GROUP_CRD), "-f", str(QUOTA_CRD))
    cluster.plane.wait_for_crds()
    yield
    cluster.kubectl("delete", "customresourcedefinitions", "--all")


def select_node(node):
    return {"nodeSelector": {"kubernetes.io/hostname": node}}


def make_secret_pod(name, **fields):
    return make_pod(f"secret-{name}", namespace=OTHER_NAMESPACE, **fields)


def dump_namespace(cluster, namespace):
    """Return the objects of every kind that can be listed in `namespace`, managed fields included."""
    resources = cluster.kubectl("api-resources", "--namespaced", "--verbs=list", "-o", "name").split()
    output = cluster.kubectl("get", ",".join(resources), "-n", namespace, "-o=json", "--show-managed-fields")
    return json.loads(output)["items"]


@pytest.mark.usefixtures("custom_resources")
def test_preemption_reclaim_and_reservations_leak_no_name(cluster, start_berth, tmp_path):
    (namespace,) = cluster.create(
        {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": OTHER_NAMESPACE}}
    )
    cluster.create(make_priority_class("high", 100), make_node("reclaimed", resources={GPU: 1}))
    cluster.create(make_node("preempted"), make_node("protected"), make_node("saved"))
    cluster.create(
        make_pod("victim", cpu=4, node="preempted"),
        make_pod("borrower", requests={GPU: 1}, node="reclaimed", priorityClassName="high"),
        make_pod("resident", cpu=1, node="saved", priorityClassName="high"),
        make_secret_pod("protected", cpu=4, node="protected"),
    )
    arguments = [{"name": "Coscheduling", "args": {"saveRoomAfterSeconds": 1}}]
    berth = start_berth(*write_config(tmp_path, profiles=[SHARING | {"pluginConfig": arguments}]))

    gang = make_gang("secret-gang", 1, cpu=4, **select_node("saved"))
    for each in gang:
        each["metadata"]["namespace"] = OTHER_NAMESPACE
    cluster.create(
        *gang,
        make_secret_pod("preemptor", cpu=4, priorityClassName="high", **select_node("preempted")),
    )
    cluster.wait_event("victim", "Preempted by a pod in another namespace on node preempted")
    with refusing_deletion(cluster.api, "secret-protected", OTHER_NAMESPACE):
        cluster.create(make_pod("preemptor", cpu=4, priorityClassName="high", **select_node("protected")))
        cluster.wait_event("preemptor", "preemption: cannot evict a pod in another namespace")
    wait_for(lambda: metric(berth, "berth_held_places", reason="saved") == 1, "the reservation")
    cluster.create(make_pod("blocked", cpu=1, **select_node("saved")), make_pod("bound"))
    cluster.wait_event("blocked", "1 node(s) had room saved for a workload in another namespace")
    cluster.wait_event("bound", "Successfully assigned")

    cluster.create(
        make_quota("default", {GPU: 0}), make_quota(OTHER_NAMESPACE, {GPU: 2}, name="secret-quota")
    )
    cluster.create(make_secret_pod("owner", requests={GPU: 1}))
    cluster.wait_event("borrower", "Namespace default was over its quota's min")

    foreign_uids = {
        each["metadata"]["uid"] for each in (namespace, *dump_namespace(cluster, OTHER_NAMESPACE))
    }
    objects = dump_namespace(cluster, "default")
    assert {each["kind"] for each in objects} >= {"Pod", "Event", "ElasticQuota"}
    for text in map(json.dumps, objects):
        assert [each for each in (SECRET, *foreign_uids) if each in text] == [], text
    for name in ("secret-gang", "secret-preemptor", "secret-protected", "secret-owner"):
        wait_logged(berth, f"{OTHER_NAMESPACE}/{name}")
