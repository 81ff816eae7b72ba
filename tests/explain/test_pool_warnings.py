"""When `berth status` says that a release's node pool must be written into its pods."""

import pytest

from tests.support.commands import JSON
from tests.support.engine import edited
from tests.support.schedulers import POOL, make_pending_pod, make_pooled_nodes, make_release

KEY, VALUE = POOL.split("=")
SELECTS = {"nodeSelector": {KEY: VALUE}}
TOLERATES = {"tolerations": [{"key": KEY, "operator": "Exists"}]}


def make_pool_affinity(*pools):
    terms = [{"matchExpressions": [{"key": KEY, "operator": "In", "values": [pool]}]} for pool in pools]
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}
    return {"affinity": {"nodeAffinity": required}}


@pytest.mark.parametrize(
    ("fields", "warns"),
    [
        ({}, True),
        ({"node": "big"}, True),
        (SELECTS, True),
        (TOLERATES, True),
        (make_pool_affinity(VALUE, "web") | TOLERATES, True),
        (make_pool_affinity(VALUE) | TOLERATES, False),
        (SELECTS | TOLERATES, False),
    ],
)
def test_a_pod_needs_both_the_selector_and_the_toleration(run, fields, warns):
    objects = [make_release(nodePool=POOL), *make_pooled_nodes(), make_pending_pod("batch", **fields)]
    assert len(run("status", objects, *JSON).json["warnings"]) == warns


def test_the_warning_counts_only_the_pods_of_the_release_with_the_pool(run):
    pods = [
        make_pending_pod(name, f"{name}-{i}")
        for name in ("batch", "web", "default-scheduler")
        for i in range(2)
    ]
    words = run(
        "status", [make_release(nodePool=POOL), make_release("web"), *make_pooled_nodes(), *pods]
    ).words
    assert words.count("Warning") == 1
    assert "release batch in namespace ops is not written into 2 pods, such as default/batch-0" in words


def test_a_pool_with_no_taint_needs_no_toleration(run):
    nodes = [edited(node, spec={"taints": []}) for node in make_pooled_nodes()]
    objects = [make_release(nodePool=POOL), *nodes, make_pending_pod("batch", **SELECTS)]
    assert run("status", objects, *JSON).json["warnings"] == []
