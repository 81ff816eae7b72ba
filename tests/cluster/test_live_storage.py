"""`berth run` with the real PersistentVolume, ephemeral volume and StatefulSet controllers."""

import pytest

from tests.support import make_deployment, make_node, make_pod, wait_for
from tests.support.configs import write_config
from tests.support.storage import (
    DRIVER,
    SELECTED_NODE,
    ephemeral,
    make_claim,
    make_class,
    make_volume,
    mounts,
)

CLAIM = "PersistentVolumeClaim"


def selected_node(cluster, claim):
    def read():
        found = cluster.api.list(CLAIM, fieldSelector=f"metadata.name={claim}")
        return found and found[0]["metadata"].get("annotations", {}).get(SELECTED_NODE)

    return wait_for(read, f"a node for claim {claim}")


def provision(cluster, claim):
    """Do a provisioner's part. Returns the volume's node."""
    node = selected_node(cluster, claim)
    metadata = cluster.api.get(CLAIM, claim)["metadata"]
    reference = {key: metadata[key] for key in ("namespace", "name", "uid")}
    cluster.api.create(make_volume(f"for-{claim}", "dynamic", node=node, claimRef=reference))
    return node


def volume_of(cluster, claim):
    return cluster.api.get(CLAIM, claim)["spec"].get("volumeName")


@pytest.mark.usefixtures("berth", "controller_manager")
def test_local_volumes(cluster):
    local = {"local": {"path": "/mnt/disk"}}
    cluster.create(make_class("local"), *(make_node(f"n{i}") for i in range(5)))
    cluster.create(*(make_volume(f"n{i}", "local", node=f"n{i}", source=local) for i in (0, 2, 4)))
    stateful_set = make_deployment("db", 3) | {"kind": "StatefulSet"}
    stateful_set["spec"] |= {
        "podManagementPolicy": "Parallel",
        "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": make_claim("", "local")["spec"]}],
    }
    cluster.create(stateful_set)
    wait_for(lambda: len(cluster.api.list("Pod")) == 3, "the StatefulSet's pods")
    nodes = [cluster.wait_bound(f"db-{i}") for i in range(3)]
    assert sorted(nodes) == ["n0", "n2", "n4"]
    assert [volume_of(cluster, f"data-db-{i}") for i in range(3)] == nodes

    # Twelve pods want five volumes that appear together.
    names = [f"rival-{i}" for i in range(12)]
    cluster.create(*(make_claim(name, "local") for name in names))
    cluster.create(*(make_pod(name, volumes=mounts(name)) for name in names))
    cluster.api.create_all(make_volume(f"shared-{i}", "local") for i in range(5))

    def winners():
        pods = cluster.api.list("Pod")
        return [
            name for pod in pods if (name := pod["metadata"]["name"]) in names and "nodeName" in pod["spec"]
        ]

    wait_for(lambda: len(winners()) >= 5, "five pods to be bound")
    assert sorted(volume_of(cluster, name) for name in winners()) == [f"shared-{i}" for i in range(5)]
    for name in set(names) - set(winners()):
        wait_for(lambda name=name: "find available persistent volumes" in cluster.wait_pending(name))
        assert volume_of(cluster, name) is None


@pytest.mark.usefixtures("controller_manager")
def test_provisioning(cluster, start_berth):
    cluster.create(
        make_class("dynamic", DRIVER, topology={"topology.kubernetes.io/zone": ["b"]}),
        *(make_node(zone, zone=zone) for zone in "abc"),
        *(make_claim(name, "dynamic") for name in ("smooth", "bumpy")),
    )
    start_berth()
    cluster.create(
        *(make_pod(name, volumes=mounts(name)) for name in ("smooth", "bumpy")),
        make_pod("job", volumes=[ephemeral("scratch", "dynamic")]),
    )
    assert [selected_node(cluster, claim) for claim in ("smooth", "bumpy", "job-scratch")] == ["b"] * 3
    cluster.create(make_pod("plain"))
    cluster.wait_bound("plain")
    assert [cluster.node_of(name) for name in ("smooth", "bumpy", "job")] == [None] * 3
    events = wait_for(
        lambda: [each for each in cluster.events("smooth") if each["regarding"]["kind"] == "Pod"], "an Event"
    )
    note = f'waiting on node b for {DRIVER} to provision a volume for PVC "smooth"'
    assert [(event["reason"], event["note"]) for event in events] == [("WaitingForVolume", note)]

    assert provision(cluster, "smooth") == cluster.wait_bound("smooth")
    assert provision(cluster, "job-scratch") == cluster.wait_bound("job")

    cluster.api.patch(CLAIM, "bumpy", body={"metadata": {"annotations": {SELECTED_NODE: None}}})
    failure = 'running PreBind plugin "VolumeBinding": binding volumes: provisioning failed for PVC "bumpy"'
    wait_for(lambda: failure in [event.get("note") for event in cluster.events("bumpy")], "the failure")
    assert provision(cluster, "bumpy") == cluster.wait_bound("bumpy")


def test_a_volume_that_never_comes_times_out(cluster, start_berth, tmp_path):
    args = {"name": "VolumeBinding", "args": {"bindTimeoutSeconds": 1}}
    cluster.create(make_class("dynamic", DRIVER), make_node("a"), make_claim("data", "dynamic"))
    start_berth(*write_config(tmp_path, profiles=[{"pluginConfig": [args]}]))
    cluster.create(make_pod("stuck", cpu=3, volumes=mounts("data")))
    selected_node(cluster, "data")
    cluster.create(make_pod("next", cpu=3))
    cluster.wait_event("stuck", 'PVC "data" is not bound: rejected due to timeout after waiting 1s')
    assert cluster.wait_bound("next") == "a"
