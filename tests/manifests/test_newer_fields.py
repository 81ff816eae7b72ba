"""The fields of Kubernetes 1.35 to 1.37 in files and snapshots, through `simulate` and `explain`."""

import pytest

from scheduler.manifests.sources import snapshot
from scheduler.manifests.sources.files import ManifestReader
from tests.support import make_container, make_deployment, make_node, make_pod
from tests.support.commands import JSON
from tests.support.engine import HOSTNAME, edited, spread
from tests.support.newer import (
    MOUNT_OPTIONS,
    RESTART_ALL,
    USER_NAMESPACES,
    comparing,
    declaring,
    mounting,
    pod_level,
    restarting,
)
from tests.support.storage import DRIVER, bound_pair, make_csi_node, make_driver, mounts

# Only its rule keeps a pod off the first, which is the roomier.
UNFIT, FIT = make_node("a-unfit", cpu=64), make_node("fit")
STORAGE = [make_driver(preventPodSchedulingIfMissing=True), make_csi_node("fit", {DRIVER: None})]
# The cluster, the pod's fields, and what `explain` says of the unfit node.
CASES = {
    "restart": (
        [UNFIT, declaring(FIT, RESTART_ALL)],
        {"initContainers": [restarting("init")]},
        f"does not declare the feature {RESTART_ALL}",
    ),
    "users and mounts": (
        [UNFIT, declaring(FIT, USER_NAMESPACES, MOUNT_OPTIONS)],
        {"hostNetwork": True, "hostUsers": False, "containers": [mounting("noexec") | make_container(cpu=1)]},
        f"does not declare the features {USER_NAMESPACES}, {MOUNT_OPTIONS}",
    ),
    "driver": (
        [UNFIT, FIT, *STORAGE, *bound_pair("data")],
        {"volumes": mounts("data")},
        f"lacks the CSI driver {DRIVER}",
    ),
    "toleration": (
        [
            make_node("a-unfit", cpu=64, taints=["sla=low:NoSchedule"]),
            make_node("fit", taints=["sla=0:NoSchedule"]),
        ],
        {"tolerations": comparing("Gt", "-1")},
        "has the taint sla=low:NoSchedule",
    ),
    "resize": (
        [UNFIT, FIT, make_pod("shrinking", node="a-unfit", **pod_level(1, 2, 64))],
        {},
        "needs 1 CPU, 0 free",
    ),
    "spread": (
        [UNFIT, FIT, make_pod("other", node="a-unfit")],
        {"topologySpreadConstraints": [spread("", HOSTNAME, labelSelector={})]},
        "has 1 pod with (any labels), the emptiest 0, and maxSkew is 1",
    ),
}


@pytest.fixture(params=["file", "snapshot"])
def save(request, write):
    def as_snapshot(objects):
        reader = ManifestReader()
        reader.read_paths([write([edited(obj, metadata={"resourceVersion": "1"}) for obj in objects])])
        saved = b"".join(snapshot.encode_json(map(snapshot.reduce_manifest, reader.manifests)))
        assert b"/token" not in saved
        assert b"[{}" not in saved
        return write(saved, "snapshot.json")

    return write if request.param == "file" else as_snapshot


@pytest.mark.parametrize(("cluster", "fields", "detail"), CASES.values(), ids=CASES)
def test_simulate_follows_the_rule_and_explain_names_it(run, save, cluster, fields, detail):
    web = [make_deployment("web", 1, cpu=1, **fields)]
    assert list(run("simulate", "-f", save(cluster), web, *JSON).nodes.values()) == ["fit"]

    cordoned = [edited(obj, spec={"unschedulable": True}) if is_fit(obj) else obj for obj in cluster]
    answer = run("explain", "p", "-f", save([*cordoned, make_pod("p", cpu=1, **fields)]), *JSON).json
    details = {rule["detail"] for rejection in answer["rejections"] for rule in rejection["rules"]}
    assert details == {detail, "is cordoned"}


def is_fit(obj):
    return (obj["kind"], obj["metadata"]["name"]) == ("Node", "fit")


@pytest.mark.parametrize("case", ["restart", "driver"])
def test_the_node_to_add_is_like_the_one_that_could_run_the_pod(run, case):
    cluster, fields, _ = CASES[case]
    full = [make_pod(f"on-{name}", cpu=4, node=name) for name in ("a-unfit", "fit")]
    objects = [make_node("a-unfit"), *cluster[1:], *full, make_pod("p", cpu=4, **fields)]
    changes = run("explain", "p", objects, *JSON).json["changes"]
    assert ["add a node like fit"] in [change["steps"] for change in changes]


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"tolerations": comparing("Gt", "high")}, "value: Gt needs a whole number"),
        ({"tolerations": comparing("Lt", "007")}, "value: Lt needs a whole number"),
        ({"tolerations": comparing("Equal", "-1")}, "is not a label value"),
        ({"tolerations": comparing("Gt", "1", key="")}, "must be Exists when there is no key"),
        ({"containers": [restarting(action="RestartAllContainer")]}, "is not allowed"),
        ({"containers": [mounting(7)]}, "volumeMounts[1].bindMountOptions[0]"),
    ],
)
def test_what_the_api_server_would_refuse_is_refused(run, fields, words):
    result = run("simulate", [FIT, make_pod("p", **fields)])
    assert (result.code, words in result.err) == (2, True), result.err
