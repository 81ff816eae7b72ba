"""The oldest supported Kubernetes, with no optional API. `make test-oldest` runs this whole folder on it."""

from scheduler.sandbox.control_plane import ControlPlane
from tests.support import make_node, make_pod
from tests.support.cluster import Cluster
from tests.support.scraping import records


def test_it_binds_refuses_and_preempts_with_no_optional_api():
    with ControlPlane(kubernetes_version="1.31.4") as plane:
        assert plane.api.request("GET", "/version")["minor"] == "31"
        assert plane.api.list("apiextensions.k8s.io/v1/CustomResourceDefinition") == []
        cluster, berth = Cluster(plane), plane.start_berth()
        # With no PodGroup API, the label means nothing.
        labels = {"scheduling.x-k8s.io/pod-group": "none"}
        cluster.create(
            make_node("n", cpu=1), make_pod("low", cpu=1, labels=labels, terminationGracePeriodSeconds=0)
        )
        assert cluster.wait_bound("low") == "n"
        cluster.create(make_pod("equal", cpu=1))
        assert cluster.wait_pending("equal").startswith("0/1 nodes are available: 1 Insufficient cpu.")
        cluster.create(make_pod("high", cpu=1, priorityClassName="system-cluster-critical"))
        assert cluster.wait_bound("high") == "n"
        assert [pod["metadata"]["name"] for pod in plane.api.list("Pod")] == ["equal", "high"]
        assert berth.stop() == 0
        assert [record for record in records(berth) if record["level"] != "info"] == []
