"""What Berth does on a newer server, run on this one by lowering the releases that it compares with."""

from tests.support import make_node, make_pod, wait_for, wait_logged
from tests.support.storage import DRIVER, SELECTED_NODE, make_claim, make_class, make_volume, mounts

CLAIM = "PersistentVolumeClaim"
AS_IF_NEWER = """
from scheduler import node_filter
from scheduler.service import server_version

server_version.NEWEST_KNOWN = server_version.NOMINATES_WAITING_PODS = (1, 30)

@node_filter("Unused")
def unused(pod, node):
    return True
"""


def test_it_warns_and_nominates_a_pod_for_as_long_as_it_waits_for_its_volume(cluster, start_berth, tmp_path):
    (tmp_path / "as_if_newer.py").write_text(AS_IF_NEWER)
    cluster.create(make_node("n"), make_class("dynamic", DRIVER), make_claim("data", "dynamic"))
    berth = start_berth("--plugin", str(tmp_path / "as_if_newer.py"))
    wait_logged(berth, "the API server is newer than Berth knows")

    def nominated():
        return cluster.pod("p")["status"].get("nominatedNodeName")

    def annotate(annotations, **parts):
        cluster.api.patch(CLAIM, "data", body={"metadata": {"annotations": annotations}, **parts})

    cluster.create(make_pod("p", volumes=mounts("data")))
    assert wait_for(nominated, "the nomination") == "n"
    assert cluster.condition("p") is None

    cluster.api.patch("Node", "n", body={"spec": {"unschedulable": True}})
    wait_for(lambda: cluster.api.get(CLAIM, "data")["metadata"].get("annotations"), "the selected node")
    # A provisioner that fails takes the annotation back.
    annotate({SELECTED_NODE: None})
    cluster.wait_pending("p")
    assert nominated() is None

    cluster.api.patch("Node", "n", body={"spec": {"unschedulable": False}})
    wait_for(nominated, "the second nomination")
    cluster.create(make_volume("made", "dynamic", claimRef={"namespace": "default", "name": "data"}))
    annotate({"pv.kubernetes.io/bind-completed": "yes"}, spec={"volumeName": "made"})
    assert cluster.wait_bound("p") == "n"
