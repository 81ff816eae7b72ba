"""Snapshots of real clusters, with and without the API for devices."""

import json

import msgspec
import pytest
import yaml
from msgspec import Raw

from scheduler.sandbox import gpus
from scheduler.sandbox.control_plane import ControlPlane
from scheduler.sandbox.errors import SandboxError
from tests.conftest import BERTH_ARGUMENTS
from tests.support import make_container, make_deployment, make_node, make_pod
from tests.support.cluster import Cluster
from tests.support.commands import JSON
from tests.support.devices import (
    API,
    API_SERVER_GATES,
    DRIVER,
    choice,
    from_template,
    make_claim_template,
    make_device_class,
    make_resource_claim,
)
from tests.support.engine import manifest
from tests.support.gpu_cluster import get_pod_devices, make_claim_and_pod, make_claiming_pod, make_gpu_cluster

SECRET = "hunter2"
CONFIG = [{"opaque": {"driver": DRIVER, "parameters": {"key": SECRET}}}]
GPU = "example.com/gpu"


def assert_same_from_snapshots(run, write, kubeconfig, *commands):
    """Returns the snapshot's objects."""
    for form in ("json", "yaml"):
        text = run("snapshot", "-o", form, "--kubeconfig", kubeconfig).out
        assert SECRET not in text
        path = write(text)
        for command in commands:
            live = run(*command, "--kubeconfig", kubeconfig)
            assert live.code != 2, live.err
            assert run(*command, "-f", path) == live
    return yaml.safe_load(text)["items"]


def create_reader(cluster, *resources):
    """A kubeconfig that may list only nodes, pods and these."""
    listed = ",".join(("nodes", "pods", *resources))
    cluster.kubectl("create", "serviceaccount", "reader")
    cluster.kubectl("create", "clusterrole", "reader", "--verb=list", f"--resource={listed}")
    cluster.kubectl(
        "create", "clusterrolebinding", "r", "--clusterrole=reader", "--serviceaccount=default:reader"
    )
    return cluster.plane.write_kubeconfig(token=cluster.kubectl("create", "token", "reader").strip())


@pytest.mark.control_plane
def test_a_snapshot_answers_as_berth_and_the_cluster_do(run, write):
    with ControlPlane(api_server_flags=API_SERVER_GATES) as plane:
        cluster, live = Cluster(plane), ("--kubeconfig", plane.kubeconfig)
        taint = {"key": "broken", "effect": "NoSchedule"}
        spec = {"deviceSelector": {"device": "gpu-0", "deviceClassName": "gpu"}, "taint": taint}
        cluster.create(
            make_device_class(config=CONFIG, extendedResourceName=GPU),
            *make_gpu_cluster(4, 2)[1:],
            manifest(f"{API}alpha3", "DeviceTaintRule", "broken", namespace=None, spec=spec),
            make_claim_template("one", config=CONFIG),
            make_resource_claim("held", choice(2), config=CONFIG),
            make_claiming_pod("held"),
        )
        berth = plane.start_berth(*BERTH_ARGUMENTS)
        assert cluster.wait_bound("held") == "n0"
        container = make_container() | {"resources": {"limits": {GPU: 1}}}
        cluster.create(make_pod("backed", containers=[container]), *make_claim_and_pod("stuck", choice(2)))
        cluster.wait_bound("backed")
        message = cluster.wait_pending("stuck")
        berth.kill()
        cluster.create(make_pod("unmade", resourceClaims=from_template("one")))
        assert SECRET in json.dumps(cluster.api.get(f"{API}/ResourceClaim", "held")["status"])

        answer = run("explain", "stuck", *live, *JSON).json
        assert answer["message"] == message
        assert "; 4 on the node, 4 match, 1 tainted, " in answer["rejections"][0]["rules"][0]["detail"]
        assert "waiting for the claim controller" in run("explain", "unmade", *live).words
        assert run("capacity", "unmade", *live, *JSON).json["count"] == 1
        assert run("capacity", "backed", *live, *JSON).json["count"] == 1
        drain = ("--drain", "n0", "--drain", "n1", "--add-nodes", "n0=2")
        moved = get_pod_devices(run("simulate", *drain, *live, *JSON))
        assert {name: len(its) for name, its in moved.items()} == {
            "backed": 1,
            "held": 2,
            "stuck": 2,
            "unmade": 1,
        }
        items = assert_same_from_snapshots(
            run,
            write,
            plane.kubeconfig,
            ("simulate",),
            ("simulate", *drain),
            ("capacity", "unmade"),
            *(("explain", name) for name in ("stuck", "held", "backed", "unmade")),
        )
        kinds = {item["kind"] for item in items if item["apiVersion"] == API}
        assert kinds == {
            "DeviceClass",
            "ResourceSlice",
            "ResourceClaim",
            "ResourceClaimTemplate",
            "DeviceTaintRule",
        }
        assert "devicetaintrules" in run("snapshot", "--kubeconfig", create_reader(cluster)).err


@pytest.mark.control_plane
def test_a_cluster_without_the_api_is_told_from_one_without_devices(run, write):
    with ControlPlane(api_server_flags=[f"--runtime-config={API}=false"]) as plane:
        cluster = Cluster(plane)
        cluster.create(make_node("n"), make_pod("plain"), make_claiming_pod("p"))
        answer = run("simulate", "--kubeconfig", plane.kubeconfig, *JSON)
        assert answer.nodes == {"p": None, "plain": "n"}
        assert "the cluster does not serve resourceclaims" in answer.json["pods"][0]["message"]
        assert_same_from_snapshots(run, write, plane.kubeconfig, ("simulate",), ("explain", "p"))
        assert "resourceclaims" not in run("snapshot", "--kubeconfig", create_reader(cluster)).err
        with pytest.raises(SandboxError, match="--gpu-nodes needs"):
            gpus.offer(plane.api, 1)


def test_parameters_that_python_cannot_hold_stop_nothing(cluster, run, write):
    parameters = Raw(b'{"deep":' + b"[" * 4000 + b"]" * 4000 + b',"long":' + b"9" * 300 + b"}")
    config = [{"opaque": {"driver": DRIVER, "parameters": parameters}}]
    cluster.create(
        *make_gpu_cluster(2), make_claiming_pod("p"), make_pod("q", resourceClaims=from_template("one"))
    )
    odd = [make_resource_claim("p", config=config), make_claim_template("one", config=config)]
    try:
        cluster.kubectl(
            "create", "-f", "-", stdin="\n".join(msgspec.json.encode(each).decode() for each in odd)
        )
        assert run("simulate", "--kubeconfig", cluster.plane.kubeconfig).code == 0
        assert_same_from_snapshots(run, write, cluster.plane.kubeconfig, ("simulate",))
    finally:
        cluster.kubectl("delete", "resourceclaims,resourceclaimtemplates", "--all")


def test_kinds_that_may_not_be_listed_are_named_and_the_rest_is_saved(cluster, run, write):
    cluster.create(*make_gpu_cluster(1), make_pod("plain"), *make_claim_and_pod("p"))
    assert get_pod_devices(run("simulate", "--kubeconfig", cluster.plane.kubeconfig, *JSON))["p"] == [
        "n0/gpu-0"
    ]
    saved = run("snapshot", "--kubeconfig", create_reader(cluster, "deviceclasses", "resourceslices"))
    assert saved.code == 0
    assert "resourceclaims, " in saved.err
    # This cluster does not serve them.
    assert "devicetaintrules" not in saved.err
    more = [make_claim_template("one"), make_deployment("web", 1, resourceClaims=from_template("one"))]
    result = run("simulate", "-f", write(saved.out), more, *JSON)
    assert result.nodes == {"p": None, "plain": "n0", "web-0": "n0"}
    assert result.json["notes"] == [
        "Devices may be judged wrongly, since resourceclaims could not be listed."
    ]
