"""The chart's fence permission, admission policy and uninstall hook, on a real API server."""

import asyncio
from contextlib import closing
from functools import partial

import pytest

from scheduler.kube import credentials
from scheduler.kube.client import Client
from scheduler.kube.fences import set_fence
from scheduler.model.taints import FENCE
from scheduler.sandbox.api import Api
from scheduler.sandbox.errors import ApiError
from tests.deploy.chart import CHART, NAMESPACE, RELEASED_CHART, HelmError
from tests.deploy.hook import create_job_token, hold_hook
from tests.support import make_node, make_pod, wait_for

FENCE_TAINT = {"key": FENCE.key, "value": "berth", "effect": FENCE.effect}
POOL_TAINT = {"key": "pool", "value": "batch", "effect": "NoSchedule"}
TIMED_TAINT = {"key": "draining", "effect": "NoExecute", "timeAdded": "2026-01-01T00:00:00Z"}
TAINTS = [POOL_TAINT, TIMED_TAINT]
OWNER = {"apiVersion": "v1", "kind": "Namespace", "name": "default", "uid": "1"}
LABEL_PATCH = {"metadata": {"labels": {"added": "x"}}}
NODE_STATUS_RULE = {"apiGroups": [""], "resources": ["nodes/status"], "verbs": ["patch"]}
RELEASE_KINDS = (
    "validatingadmissionpolicies,validatingadmissionpolicybindings,clusterroles,clusterrolebindings,"
    "serviceaccounts,networkpolicies,jobs"
)

# By the text of the denial: merge patches for the node that `create_tainted_node` creates.
FORBIDDEN_PATCHES = {
    "no taint except": [
        {"spec": {"taints": taints}}
        for taints in (
            None,
            [POOL_TAINT],
            [FENCE_TAINT],
            [*TAINTS, {"key": "added", "effect": "NoSchedule"}],
            [*TAINTS, FENCE_TAINT | {"effect": "NoExecute"}],
            [*TAINTS, FENCE_TAINT | {"effect": "PreferNoSchedule"}],
            [*TAINTS, FENCE_TAINT | {"key": f"{FENCE.key}-2"}],
            [POOL_TAINT | {"value": "web"}, TIMED_TAINT],
            [POOL_TAINT, TIMED_TAINT | {"timeAdded": "2026-02-02T00:00:00Z"}],
        )
    ],
    "a node's spec": [
        {"spec": spec}
        for spec in (
            {"unschedulable": None},
            {"providerID": "example://n"},
            {"podCIDR": "10.0.0.0/24", "podCIDRs": ["10.0.0.0/24"]},
            {"taints": [*TAINTS, FENCE_TAINT], "unschedulable": False},
        )
    ],
    "a node's metadata": [
        {"metadata": metadata}
        for metadata in (
            {"labels": {"added": "x"}},
            {"labels": {"kept": "changed"}},
            {"labels": None},
            {"annotations": {"added": "x"}},
            {"annotations": None},
            {"finalizers": ["example.com/added"]},
            {"finalizers": None},
            {"ownerReferences": [OWNER]},
        )
    ],
}


def create_tainted_node(cluster, name, taints):
    node = make_node(name, labels={"kept": "x", "kubernetes.io/os": "linux"})
    node["metadata"] |= {"annotations": {"kept": "x"}, "finalizers": ["example.com/kept"]}
    cluster.create(node | {"spec": {"taints": taints, "unschedulable": True}})


def get_taints(cluster, name):
    return cluster.api.get("Node", name)["spec"].get("taints", [])


def connect_api(cluster, token):
    return closing(Api(cluster.plane.server, ca_file=cluster.plane.credentials.ca_file, token=token))


def get_denial(api, patch, subresource=""):
    """Send `patch` for the node "tainted" as a dry run. Return the error, or "" if it is admitted."""
    path = api.path("Node", "tainted", None, subresource)
    try:
        api.request("PATCH", path, patch, "application/merge-patch+json", query={"dryRun": "All"})
    except ApiError as error:
        return str(error)
    return ""


def wait_for_policy(api, name):
    wait_for(lambda: f"ValidatingAdmissionPolicy '{name}'" in get_denial(api, LABEL_PATCH), f"policy {name}")


def assert_confined(cluster, api, policy_name):
    wait_for_policy(api, policy_name)
    for expected, patches in FORBIDDEN_PATCHES.items():
        for patch in patches:
            assert expected in get_denial(api, patch), patch
            assert get_denial(cluster.api, patch) == "", "the policy must not apply to other users"


async def write_fence(kubeconfig, node, *, is_present):
    source = credentials.Source(str(kubeconfig))
    client = Client(source, credentials.load(source))

    async def send(method, path, body, content_type):
        return await client.request(method, path, body, content_type=content_type)

    try:
        await set_fence(client, send, node, "berth", is_present=is_present)
    finally:
        await client.close()


def test_each_release_may_change_only_the_fence_taint(cluster, install):
    create_tainted_node(cluster, "tainted", TAINTS)
    cluster.create(make_node("untainted"))
    first = install({"extraRules": [NODE_STATUS_RULE]})
    second = install(name="batch")
    for release, policy_name in ((first, "berth"), (second, "berth-batch")):
        token = release.token()
        with connect_api(cluster, token) as api:
            assert_confined(cluster, api, policy_name)
        kubeconfig = cluster.plane.write_kubeconfig(token=token)
        for node, taints in (("tainted", TAINTS), ("untainted", [])):
            asyncio.run(write_fence(kubeconfig, node, is_present=True))
            assert get_taints(cluster, node) == [*taints, FENCE_TAINT]
            asyncio.run(write_fence(kubeconfig, node, is_present=False))
            assert get_taints(cluster, node) == taints

    status_patch = {"status": {"allocatable": {"cpu": "999"}}}
    with connect_api(cluster, first.token()) as api:
        assert "a node's status" in get_denial(api, status_patch, "status")
    with connect_api(cluster, second.token()) as api:
        assert 'cannot patch resource "nodes/status"' in get_denial(api, status_patch, "status")
        # The API server discards `status` in a patch of the main resource.
        stored_status = cluster.api.get("Node", "tainted")["status"]
        assert api.patch("Node", "tainted", body=status_patch)["status"] == stored_status


def test_uninstall_removes_the_fences_of_a_crashed_berth_and_then_the_hook(cluster, supervise, install):
    supervise(cluster.plane.start_kube_scheduler(wait=False))
    initial_objects = cluster.kubectl("get", RELEASE_KINDS, "-A", "-o", "name")
    release = install({"networkPolicy": {"enabled": True}})
    cluster.kubectl("label", "namespace", NAMESPACE, "pod-security.kubernetes.io/enforce=restricted")
    create_tainted_node(cluster, "tainted", TAINTS)
    cluster.create(make_node("fenced", labels={"kubernetes.io/os": "linux"}))
    berth = release.start()
    # The first pod never settles, so Berth defers the second and fences the node for it.
    cluster.create(make_pod("foreign", cpu=4, schedulerName="absent"), make_pod("deferred", cpu=1))
    wait_for(lambda: get_taints(cluster, "fenced"), "Berth's fence")
    berth.kill()
    assert get_taints(cluster, "fenced") == [FENCE_TAINT]
    cluster.kubectl("delete", "pod", "foreign", "deferred", "--force")

    with hold_hook(cluster, partial(release.helm, "uninstall")) as job:
        with connect_api(cluster, create_job_token(cluster, job)) as api:
            assert_confined(cluster, api, "berth.unfence")
            assert "may not add a fence" in get_denial(api, {"spec": {"taints": [*TAINTS, FENCE_TAINT]}})
        cluster.api.patch("Node", "tainted", body={"spec": {"taints": [FENCE_TAINT, *TAINTS]}})
        # The Job's pod must pass the restricted level, and be schedulable when every node has a fence.
        metadata = {"name": "hook", "namespace": NAMESPACE}
        cluster.create(job["spec"]["template"] | {"apiVersion": "v1", "kind": "Pod", "metadata": metadata})
        assert cluster.wait_bound("hook", NAMESPACE) == "fenced"
    assert (get_taints(cluster, "fenced"), get_taints(cluster, "tainted")) == ([], TAINTS)
    assert cluster.kubectl("get", RELEASE_KINDS, "-A", "-o", "name") == initial_objects


def test_a_failed_hook_fails_the_uninstall_and_leaves_no_permission(cluster, install):
    initial_objects = cluster.kubectl("get", RELEASE_KINDS, "-A", "-o", "name")
    release = install()
    with (
        pytest.raises(HelmError, match="berth-unfence"),
        hold_hook(cluster, partial(release.helm, "uninstall")),
    ):
        cluster.kubectl("patch", "clusterrole", "berth.unfence", "--type=merge", '--patch={"rules": []}')
    assert cluster.kubectl("get", RELEASE_KINDS, "-A", "-o", "name") == initial_objects
    with pytest.raises(HelmError, match="not found"):
        release.helm("status")


def test_an_upgrade_from_the_released_chart_enables_the_fence_and_one_value_disables_it(cluster, install):
    create_tainted_node(cluster, "tainted", TAINTS)
    release = install(chart=RELEASED_CHART)
    fence_patch = {"spec": {"taints": [*TAINTS, FENCE_TAINT]}}
    with connect_api(cluster, release.token()) as api:
        release.helm("upgrade", CHART, "--reset-then-reuse-values")
        wait_for_policy(api, "berth")
        assert get_denial(api, fence_patch) == ""
        release.helm("upgrade", CHART, "--reset-then-reuse-values", "--set=fence.enabled=false")
        wait_for(lambda: 'cannot patch resource "nodes"' in get_denial(api, fence_patch))
    assert cluster.kubectl("get", "validatingadmissionpolicies,validatingadmissionpolicybindings") == ""
    assert "uninstalled" in release.helm("uninstall", "--timeout=20s")
