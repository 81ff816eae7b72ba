"""The chart's plugin files and PodGroup CRD, under the chart's own permissions."""

import pytest

from deploy.generate import DEPLOY
from tests.deploy.chart import HelmError, only, render
from tests.support import make_node, wait_for
from tests.support.gangs import POD_GROUP, make_gang

SOURCE = (DEPLOY / "examples" / "plugins" / "cheaper_node.py").read_text()


def test_a_change_of_plugin_rolls_the_pods():
    templates = [
        only(render({"plugins": {"a.py": source}}), "Deployment")["spec"]["template"]
        for source in (SOURCE, SOURCE + "\n")
    ]
    assert templates[0]["metadata"]["annotations"] != templates[1]["metadata"]["annotations"]
    with pytest.raises(HelmError, match="no-suffix"):
        render({"plugins": {"no-suffix": SOURCE}})


def test_a_gang_goes_where_a_mounted_plugin_sends_it(cluster, install):
    profile = {"plugins": {"score": {"enabled": [{"name": "CheaperNode", "weight": 5}]}}}
    values = {"plugins": {"cheaper_node.py": SOURCE}, "podGroups": {"installCRD": True}}
    release = install(values | {"config": {"profiles": [profile]}})
    cluster.plane.wait_for_crds()
    for name, cpu, price in (("roomy", 64, "9"), ("cheap", 4, "0.1")):
        cluster.create(make_node(name, cpu=cpu, labels={"example.com/hourly-price": price}))
    cluster.create(*make_gang("g", 2))
    berth = release.start()
    assert [cluster.wait_bound(f"g-{i}") for i in range(2)] == ["cheap", "cheap"]
    wait_for(lambda: cluster.api.get(POD_GROUP, "g").get("status", {}).get("phase") == "Scheduling")
    # This one needs kopf to have seen the change.
    cluster.api.set_status(POD_GROUP, "g", status={"phase": "Unknown"})
    wait_for(lambda: cluster.api.get(POD_GROUP, "g")["status"]["phase"] == "Scheduling")
    assert "forbidden" not in berth.log().lower()
