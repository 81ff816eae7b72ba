"""The offline commands on a gang that the real Job controller made and `berth run` placed."""

import pytest

from tests.support import make_pod, wait_for
from tests.support.commands import JSON
from tests.support.rack_cluster import IN_ONE_RACK, make_gang_job, make_racks


@pytest.mark.usefixtures("berth", "controller_manager")
def test_a_gang_that_has_lost_a_member(cluster, run, write):
    live = ("--kubeconfig", cluster.plane.kubeconfig)
    nodes = make_racks(a=1, b=2)
    gang = make_gang_job(
        "size", 2, annotations=IN_ONE_RACK, restartPolicy="Never", terminationGracePeriodSeconds=0
    )
    cluster.create(*nodes, *gang)

    def members():
        return {pod["spec"].get("nodeName"): pod["metadata"]["name"] for pod in cluster.api.list("Pod")}

    wait_for(lambda: set(members()) == {"b0", "b1"}, "the gang in rack b")
    names = members()
    assert "Job default/g: 2 on nodes, in rack=b." in run("explain", names["b0"], *live).words

    # Applied again with one more pod, it is the same gang, and so keeps to its rack.
    gang[0]["spec"]["parallelism"] = 3
    (extra,) = run("simulate", gang, *live, *JSON).json["pods"]
    assert (extra["node"], "outside the gang's rack" in extra["message"]) == (None, True)

    # With no replacement, the room stays held.
    cluster.api.patch("batch/v1/Job", "g", "default", body={"spec": {"parallelism": 1}})
    wait_for(lambda: len(members()) == 1, "one member to go")
    cluster.create(make_pod("p", cpu=1, nodeSelector={"rack": "b"}))
    held = "held for a replacement member of Job default/g"
    wait_for(lambda: held in cluster.wait_pending("p"), "the pod to be told of the hold")

    for source in (live, ("-f", write(run("snapshot", *live).out))):
        assert f"its scheduler last said that room is {held}." in run("explain", "p", *source).words
        member = run("explain", names[next(filter(None, members()))], *source, *JSON).json
        assert (member["gang"]["short"], member["gang"]["domains"]) == (True, ["b"])
