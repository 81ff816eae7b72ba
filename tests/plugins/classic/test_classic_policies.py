"""The opt-in plugins that stand for the old predicates and priorities, and the table of old names."""

import json
import re
from pathlib import Path

import pytest
import yaml

from scheduler.config.classic_names import SUCCESSOR_OF
from scheduler.config.errors import ConfigError
from scheduler.config.load import build_config
from tests.support import make_node, make_pod
from tests.support.engine import (
    ZONE,
    EngineHarness,
    configure,
    edited,
    named,
    replicas,
    service,
    spread,
    with_args,
)
from tests.support.storage import bound_pair, make_csi_node, mounts

PAGE = Path(__file__).parents[3] / "docs" / "classic-policies.md"
WEB = service("web", {"app": "web"})


def using(plugin, *objects, **args):
    profile = {"plugins": {"multiPoint": {"enabled": named(plugin)}}} | with_args(**{plugin: args})
    return EngineHarness(*objects, profile=profile)


def web(**fields):
    return make_pod("p", labels={"app": "web"}, **fields)


@pytest.mark.parametrize(
    ("condition", "status", "cpu", "reason"),
    [
        ("Ready", "True", None, ""),
        ("Ready", "False", 1, "were not ready"),
        ("Ready", "Unknown", 1, "were not ready"),
        ("NetworkUnavailable", "True", 1, "had unavailable network"),
        ("MemoryPressure", "True", None, "had memory pressure"),
        ("MemoryPressure", "True", 1, ""),
        ("DiskPressure", "True", 1, "had disk pressure"),
        ("DiskPressure", "Unknown", 1, ""),
        ("PIDPressure", "True", 1, "had pid pressure"),
    ],
)
def test_node_conditions(condition, status, cpu, reason):
    node = edited(make_node("a"), status={"conditions": [{"type": condition, "status": status}]})
    pod = make_pod("p", cpu=cpu, tolerations=[{"operator": "Exists"}])
    assert using("NodeConditions", node).reasons(pod) == (reason and f"1 node(s) {reason}")
    assert EngineHarness(node).feasible(pod) == ["a"]


def test_a_node_that_recovers_wakes_the_pod():
    node = edited(make_node("a"), status={"conditions": [{"type": "Ready", "status": "False"}]})
    harness = using("NodeConditions", node, make_pod("p"))
    assert harness.outcomes() == [("p", None)]
    harness.put(make_node("a"))
    assert harness.outcomes() == [("p", "a")]


def test_node_label():
    nodes = [make_node(keys, labels=dict.fromkeys(keys, "")) for keys in ("x", "xy", "y", "z")]
    assert using("NodeLabel", *nodes, presentLabels=["x"], absentLabels=["y"]).feasible(web()) == ["x"]
    harness = using("NodeLabel", *nodes, presentLabelsPreference=["x", "y"], absentLabelsPreference=["z"])
    assert harness.scores(web(), "NodeLabel") == [66, 100, 66, 0]
    with pytest.raises(ConfigError, match="absentLabels: 'x' cannot be both"):
        using("NodeLabel", presentLabels=["x"], absentLabels=["x"])


NODES = [make_node("a", zone="x"), make_node("b", zone="x"), make_node("c", zone="y"), make_node("d")]


@pytest.mark.parametrize(
    ("objects", "pod", "nodes"),
    [
        ([WEB], web(), "abcd"),
        ([WEB, *replicas("web", "a")], web(), "ab"),
        ([WEB, *replicas("web", "a")], web(nodeSelector={ZONE: "y"}), "c"),
        ([WEB, *replicas("web", "d")], web(), "abcd"),
        ([WEB, *replicas("web", "a", namespace="other")], web(), "abcd"),
        (replicas("web", "a"), web(), "abcd"),
    ],
)
def test_service_affinity(objects, pod, nodes):
    assert using("ServiceAffinity", *NODES, *objects, affinityLabels=[ZONE]).feasible(pod) == list(nodes)


@pytest.mark.parametrize(("peers", "scores"), [("", [100, 100, 100, 0]), ("aabc", [25, 25, 75, 0])])
def test_service_anti_affinity(peers, scores):
    harness = using(
        "ServiceAffinity", *NODES, WEB, *replicas("web", *peers), antiAffinityLabelsPreference=[ZONE]
    )
    assert harness.scores(web(), "ServiceAffinity") == scores


@pytest.mark.parametrize(
    ("peers", "pod", "scores"),
    [
        ("", web(), [100] * 4),
        ("aabcd", web(), [0, 16, 61, 50]),
        ("a", web(topologySpreadConstraints=[spread("web", when="ScheduleAnyway")]), None),
        ("a", make_pod("loner"), None),
    ],
)
def test_selector_spread(peers, pod, scores):
    assert (
        using("SelectorSpread", *NODES, WEB, *replicas("web", *peers)).scores(pod, "SelectorSpread") == scores
    )


@pytest.mark.parametrize(
    ("version", "kind", "uid", "avoided"),
    [
        ("apps/v1", "ReplicaSet", "1", True),
        ("v1", "ReplicationController", "1", True),
        ("apps/v1", "ReplicaSet", "2", False),
        ("apps/v1", "StatefulSet", "1", False),
    ],
)
def test_node_prefer_avoid_pods(version, kind, uid, avoided):
    owner = {"apiVersion": version, "kind": kind, "name": "web", "uid": "1", "controller": True}
    texts = [json.dumps({"preferAvoidPods": [{"podSignature": {"podController": owner}}]}), "{", "[]"]
    nodes = [
        edited(
            make_node(name), metadata={"annotations": {"scheduler.alpha.kubernetes.io/preferAvoidPods": text}}
        )
        for name, text in zip("abc", texts, strict=True)
    ]
    pod = web(metadata={"ownerReferences": [owner | {"uid": uid}]})
    scores = using("NodePreferAvoidPods", *nodes).scores(pod, "NodePreferAvoidPods")
    assert scores == [0 if avoided else 10**6, 10**6, 10**6]


@pytest.mark.parametrize(
    ("plugin", "kind", "field", "driver", "resource", "default"),
    [
        ("EBSLimits", "awsElasticBlockStore", "volumeID", "ebs.csi.aws.com", "aws-ebs", 39),
        ("GCEPDLimits", "gcePersistentDisk", "pdName", "pd.csi.storage.gke.io", "gce-pd", 16),
        ("AzureDiskLimits", "azureDisk", "diskURI", "disk.csi.azure.com", "azure-disk", 16),
    ],
)
def test_in_tree_limits(plugin, kind, field, driver, resource, default):
    def holder(node, count):
        return make_pod(node, node=node, volumes=[{"name": "v", kind: {field: str(i)}} for i in range(count)])

    objects = [
        *map(make_node, "abc"),
        make_node("d", resources={f"attachable-volumes-{resource}": 50}),
        make_csi_node("c", {driver: 50}),
        holder("a", default - 1),
        *(holder(node, default) for node in "bcd"),
        *bound_pair("new", source={kind: {field: "new"}}),
    ]
    pod = make_pod("p", volumes=mounts("new"))
    assert using(plugin, *objects).feasible(pod) == ["a", "c", "d"]
    assert using(plugin, *objects, maxVolumes=3).feasible(pod) == ["c", "d"]
    assert EngineHarness(*objects).feasible(pod) == ["a", "b", "c", "d"]


def test_the_docs_list_every_old_name_with_its_successor():
    rows = re.findall(r"^\| (.+) \| (.+) \|$", PAGE.read_text().partition("## Old names")[2], re.MULTILINE)
    assert {name: successor for names, successor in rows[1:] for name in names.split(", ")} == SUCCESSOR_OF


def test_the_example_in_the_docs_loads():
    (example,) = re.findall(r"```yaml\n(.*?)```", PAGE.read_text(), re.DOTALL)
    assert "NodeConditions" in [
        step.name for step in build_config(yaml.safe_load(example)).profiles[0].filters
    ]


@pytest.mark.parametrize("name", SUCCESSOR_OF)
def test_an_old_name_is_told_the_new_one(name):
    advice = f"{name} is an old name; .* {SUCCESSOR_OF[name]}$"
    with pytest.raises(ConfigError, match=advice):
        configure({"plugins": {"filter": {"enabled": named(name)}}})
    [warning] = configure(with_args(**{name: {}})).warnings
    assert re.search(advice, warning)
