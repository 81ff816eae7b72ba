"""Objects at the edge of what an API server accepts. Each may affect only its own pod or node."""

import json

import pytest

from scheduler.kube.nesting import flattened
from tests.chaos.proxy import Call, Proxy
from tests.support import make_container, make_node, make_pod, wait_for, wait_logged

DEPTH = 3000


def on(node):
    return {"nodeSelector": {"kubernetes.io/hostname": node}}


def create_deeply_nested(cluster, obj, directory):
    """Through kubectl, since Python can neither write nor read it."""
    entry = {"manager": "m", "operation": "Update", "apiVersion": "v1", "fieldsType": "FieldsV1"}
    obj["metadata"]["managedFields"] = [entry | {"fieldsV1": "DEEP"}]
    (directory / "deep").write_text(json.dumps(obj).replace('"DEEP"', '{"f:a":' * DEPTH + "{}" + "}" * DEPTH))
    path = cluster.api.path(obj["kind"], None, "default")
    assert cluster.kubectl("create", "--raw", path, "-f", directory / "deep").count("f:a") == DEPTH


def test_flattening_keeps_what_is_shallow_and_minds_strings():
    shallow = {"text": '[{\\"' * 500, "list": [[1], {"a": "]}"}]}
    text = json.dumps(shallow | {"deep": "DEEP", "after": 1}).replace('"DEEP"', "[" * DEPTH + "]" * DEPTH)
    kept = json.loads(flattened(text.encode()))
    assert str(kept.pop("deep")).strip("[]") == "None"
    assert kept == shallow | {"after": 1}


def test_running_pods_keep_their_requests_however_odd(cluster, start_berth, tmp_path):
    def add_residents(when):
        nodes = [f"{when}-{oddity}" for oddity in ("deep", "year-0", "largest")]
        cluster.create(*(make_node(name, cpu=2) for name in nodes))
        create_deeply_nested(cluster, make_pod(nodes[0], cpu=1, node=nodes[0]), tmp_path)
        cluster.create(make_pod(nodes[1], cpu=1, node=nodes[1], status={"startTime": "0000-01-01T00:00:00Z"}))
        # With its managedFields, just under etcd's 1.5 MiB.
        containers = [make_container(f"c{i}", cpu="1m", args=["x" * 1100]) for i in range(1000)]
        cluster.create(make_pod(nodes[2], node=nodes[2], containers=containers))
        return nodes

    try:
        nodes = add_residents("listed")
        start_berth()
        for node in nodes + add_residents("watched"):
            cluster.create(make_pod(f"{node}-large", cpu="1001m", **on(node)))
            wait_for(lambda node=node: "Insufficient cpu" in cluster.wait_pending(f"{node}-large"))
            cluster.create(make_pod(f"{node}-small", cpu=1, **on(node)))
            assert cluster.wait_bound(f"{node}-small") == node
    finally:
        cluster.kubectl("delete", "--raw", "/api/v1/namespaces/default/pods?gracePeriodSeconds=0")


def test_the_largest_pending_pod_and_node(cluster, berth):
    labels = {f"example.com/{'k' * 55}-{i}": "v" * 63 for i in range(3000)}
    cluster.create(make_node("n" * 253, labels=labels | {"kubernetes.io/hostname": "n"}), make_node("plain"))
    annotations = {"note": "\N{SNOWMAN}\x1b\n" * 50_000}
    at_limit = dict(list(labels.items())[:1000])
    cluster.create(make_pod("p" * 253, nodeSelector=at_limit, metadata={"annotations": annotations}))
    assert cluster.wait_bound("p" * 253) == "n" * 253
    cluster.create(make_pod("selects-all", nodeSelector=labels))
    assert cluster.wait_pending("selects-all").endswith("nodeSelector, and Berth's limit is 262,144.")
    cluster.create(make_pod("wants-more", requests={f"example.com/r{i}": 1 for i in range(3000)}))
    assert cluster.wait_pending("wants-more").endswith("in its requests, and Berth's limit is 100.")
    cluster.create(make_pod("wants-all", requests={f"example.com/r{i}": 1 for i in range(100)}))
    assert cluster.wait_pending("wants-all").startswith(
        "0/2 nodes are available: 2 Insufficient example.com/"
    )
    assert wait_for(lambda: cluster.events("wants-all"))[0]["reason"] == "FailedScheduling"


def test_huge_and_tiny_quantities_and_empty_nodes(cluster, start_berth):
    bare = make_node("bare") | {"status": {}}
    cluster.create(bare, make_node("zero", cpu=0, memory=0, pods=0), make_node("tiny", cpu="2m"))
    cluster.create(make_node("wrapped"), make_node("vast", cpu="1e30", memory="7Ei"))
    # Together exactly 2**64 bytes, which wraps to none.
    cluster.create(*(make_pod(f"hog-{i}", memory="4Ei", node="wrapped") for i in range(4)))
    start_berth()
    refused = {
        "on-bare": (on("bare"), "Too many pods"),
        "on-zero": (on("zero"), "Too many pods"),
        "on-wrapped": ({"memory": 1} | on("wrapped"), "Insufficient memory"),
        "huge": ({"cpu": "1e100"}, "Insufficient cpu"),
        "wraps-as-millicores": ({"cpu": 2**61} | on("tiny"), "Insufficient cpu"),
        "sum": (
            {"containers": [make_container(f"c{i}", memory="4Ei") for i in range(4)]},
            "Insufficient memory",
        ),
    }
    for name, (fields, reason) in refused.items():
        cluster.create(make_pod(name, **fields))
        assert reason in cluster.wait_pending(name)
    cluster.create(make_pod("large", cpu="1e12", memory="1Ei"))
    assert cluster.wait_bound("large") == "vast"
    cluster.create(*(make_pod(f"speck-{i}", cpu="1n", **on("tiny")) for i in range(3)))
    assert [cluster.wait_bound(f"speck-{i}") for i in range(2)] == ["tiny", "tiny"]
    assert "Insufficient cpu" in cluster.wait_pending("speck-2")
    for i in range(4):
        cluster.api.delete("Pod", f"hog-{i}")
    assert cluster.wait_bound("on-wrapped") == "wrapped"


def from_another_version(obj):
    """This API server drops unknown fields and writes no nulls, so the proxy has to."""
    name = obj["metadata"].get("name", "")
    for part in (obj, obj["metadata"], obj.get("spec", {}), obj.get("status", {})):
        part["fieldOfTheFuture"] = {"list": [None, 1.5, {}]}
    if "nulls" in name:
        obj["metadata"] |= {"generation": None, "labels": obj["metadata"].get("labels")}
        obj["spec"] = (
            dict.fromkeys(["nodeName", "affinity", "volumes", "unschedulable", "taints"]) | obj["spec"]
        )
        obj["status"] |= {"nominatedNodeName": None, "conditions": [None]}
    if "retyped" in name:
        obj["status"]["conditions"] = "not a list any more"
    return obj


@pytest.fixture
def rewriting_proxy(cluster):
    async def deliver(response, data):
        for event in map(json.loads, data.splitlines()):
            await response.write(
                json.dumps(event | {"object": from_another_version(event["object"])}).encode()
            )
            await response.write(b"\n")

    async def rule(call):
        if call.resource not in ("pods", "nodes"):
            return None
        call.deliver = deliver
        response = await call.forward()
        if not call.is_watch:
            page = json.loads(response.body)
            response.body = json.dumps(page | {"items": [*map(from_another_version, page["items"])]}).encode()
        return response

    with Proxy(cluster.plane.server, cluster.plane.credentials) as proxy, proxy.injecting(rule):
        yield proxy


def test_unknown_null_and_unreadable_fields(cluster, rewriting_proxy, start_berth):
    cluster.create(*(make_node(name, cpu=2) for name in ("nulls", "retyped", "host")))
    cluster.create(make_pod("nulls-resident", cpu=1, node="nulls"))
    cluster.create(make_pod("retyped-resident", cpu=1, node="host"))
    berth = start_berth(kubeconfig=cluster.plane.write_kubeconfig(server=rewriting_proxy.url))
    cluster.create(make_pod("retyped-incoming"), make_pod("nulls-incoming", cpu=1), make_pod("last", cpu=1))
    assert cluster.wait_pending("retyped-incoming").count("pod cannot be read") == 1
    assert cluster.wait_bound("nulls-incoming") == "nulls"
    assert cluster.wait_pending("last").startswith("0/2 nodes are available")
    wait_logged(berth, '"name":"default/retyped-resident"')
    rewriting_proxy.each_watch(Call.expire)
    cluster.api.delete("Pod", "retyped-resident")
    assert cluster.wait_bound("last") == "host"
