"""Berth's first list of pods comes from the API server's cache, which may be behind."""

import asyncio

from scheduler.kube.listing import PAGE_SIZE
from tests.chaos.proxy import Proxy
from tests.support import make_node, make_pod, wait_for


def test_a_stale_first_list_overfills_nothing_and_needs_no_second(cluster, start_berth):
    cluster.create(make_node("n", cpu=2), make_pod("large", cpu=2), make_pod("small", cpu=1))
    cluster.api.create_all([make_pod(f"elsewhere-{i}", node="other") for i in range(PAGE_SIZE)])
    old = cluster.api.list_with_version("Namespace")[1]
    cluster.create(make_pod("unseen", cpu=1, node="n"), make_node("tiny", cpu="100m"))
    lists = []

    async def late(response, data):
        await asyncio.sleep(0.1)
        await response.write(data)

    async def rule(call):
        if call.resource == "pods" and call.is_watch:
            call.deliver = late
        elif call.resource == "pods" and call.query["limit"] != "1" and "continue" not in call.query:
            lists.append(call.query.get("resourceVersionMatch"))
            if lists[-1]:
                call.query |= {"resourceVersion": old, "resourceVersionMatch": "Exact"}

    with Proxy(cluster.plane.server, cluster.plane.credentials) as proxy, proxy.injecting(rule):
        start_berth(kubeconfig=cluster.plane.write_kubeconfig(server=proxy.url))
        assert cluster.wait_bound("small") == "n"
        wait_for(lambda: cluster.events("large"), "a verdict on the large pod")
        assert "2 Insufficient cpu" in cluster.wait_pending("large")
    assert lists == ["NotOlderThan"]
