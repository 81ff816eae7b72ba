"""SchedulerProfiles, applied to a running Berth."""

from pathlib import Path

import pytest

from tests.support import make_node, make_pod, wait_for, wait_logged

ROOT = Path(__file__).parents[2]
KIND = "berth.dev/v1alpha1/SchedulerProfile"
BIN_PACKING = ROOT / "deploy" / "profiles" / "bin-packing.yaml"
# Well under the 30 s resync, so that only kopf can have brought the news.
PROMPTLY = 12


def scoring(strategy):
    return {"pluginConfig": [{"name": "NodeResourcesFit", "args": {"scoringStrategy": {"type": strategy}}}]}


class Profiles:
    def __init__(self, cluster):
        self.cluster, self.api = cluster, cluster.api
        cluster.create(make_node("busy", cpu=16), make_node("idle", cpu=16))
        cluster.create(make_pod("resident", cpu=8, memory="8Gi", node="busy"))

    def install(self):
        self.cluster.kubectl("apply", "-f", ROOT / "charts" / "berth" / "crds")
        self.cluster.plane.wait_for_crds()

    def create(self, name, spec):
        manifest = {"apiVersion": "berth.dev/v1alpha1", "kind": "SchedulerProfile", "spec": spec}
        self.api.create(manifest | {"metadata": {"name": name}})
        return self.verdict(name)

    def edit(self, name, spec):
        self.api.patch(KIND, name, body={"spec": spec})
        return self.verdict(name)

    def verdict(self, name):
        """The reason and message of the Accepted condition, once it is about the current spec."""

        def current():
            obj = self.api.get(KIND, name)
            status = obj.get("status", {})
            return status.get("observedGeneration") == obj["metadata"]["generation"] and status["conditions"]

        (condition,) = wait_for(current, f"the status of {name}", timeout=PROMPTLY)
        assert (condition["status"] == "True") == (condition["reason"] == "Accepted")
        return condition["reason"], condition["message"]

    def place(self, scheduler="berth"):
        """Where a new pod goes."""
        self.cluster.create(make_pod("probe", cpu=1, memory="1Gi", schedulerName=scheduler))
        node = self.cluster.wait_bound("probe")
        self.api.delete("Pod", "probe")
        return node


@pytest.fixture
def profiles(cluster):
    yield Profiles(cluster)
    cluster.kubectl("delete", "--ignore-not-found", "crd/schedulerprofiles.berth.dev")


def changes(berth):
    return berth.log().count("profiles changed")


def test_profiles_come_change_and_go_without_a_restart(cluster, profiles, berth):
    assert profiles.place() == "idle"
    cluster.create(make_pod("early", cpu=1, memory="1Gi", schedulerName="bin-packing"))
    profiles.install()
    cluster.kubectl("apply", "-f", BIN_PACKING)
    assert cluster.wait_bound("early") == "busy"
    assert profiles.verdict("bin-packing") == ("Accepted", "Accepted")
    assert profiles.place() == "idle"

    # One with the name of the file's profile takes its place, for as long as it exists.
    profiles.create("berth", scoring("MostAllocated"))
    assert profiles.place() == "busy"
    profiles.edit("bin-packing", scoring("LeastAllocated"))
    assert profiles.place("bin-packing") == "idle"
    metadata = cluster.api.get(KIND, "berth")["metadata"]
    assert not metadata.keys() & {"finalizers", "annotations"}

    # Once this pod is in the log, so are all the changes above.
    cluster.create(make_pod("marker"))
    wait_logged(berth, "default/marker")
    before = changes(berth)
    cluster.api.delete(KIND, "berth")
    wait_for(lambda: changes(berth) > before, timeout=PROMPTLY)
    assert profiles.place() == "idle"

    cluster.kubectl("delete", "crd/schedulerprofiles.berth.dev")
    wait_for(lambda: changes(berth) > before + 1, timeout=PROMPTLY)
    cluster.create(make_pod("orphan", schedulerName="bin-packing"))
    assert profiles.place() == "idle"
    assert cluster.node_of("orphan") is None
    assert berth.stop() == 0


def test_a_bad_edit_leaves_the_last_good_profile_even_after_a_restart(cluster, profiles, start_berth):
    profiles.install()
    berth = start_berth()
    profiles.create("packer", scoring("MostAllocated"))
    reason, message = profiles.edit("packer", scoring("MostAlocated"))
    assert reason == "InvalidKeptLastGood"
    assert message.startswith("spec.pluginConfig[0].args.scoringStrategy.type: 'MostAlocated' is not allowed")
    assert profiles.place("packer") == "busy"
    row = cluster.kubectl("get", "schedulerprofiles", "--no-headers").split(maxsplit=4)
    assert (row[:3], row[4].strip()) == (["packer", "packer", "False"], message)

    accepted = cluster.api.get(KIND, "packer")["status"]["acceptedSpec"]
    for nonsense in ("{", "[]"):
        cluster.api.set_status(KIND, "packer", status={"acceptedSpec": nonsense})
        wait_for(lambda: cluster.api.get(KIND, "packer")["status"].get("acceptedSpec") == accepted)

    assert berth.stop() == 0
    start_berth("--allow-default-scheduler")
    assert profiles.place("packer") == "busy"
    assert profiles.create("default-scheduler", {})[0] == "Accepted"
    assert profiles.place("default-scheduler") == "idle"


def test_each_bad_profile_gets_its_own_error(cluster, profiles, start_berth):
    profiles.install()
    start_berth()
    profiles.create("good", scoring("MostAllocated"))
    cases = [
        ({"pluginConfigs": []}, "spec: unknown field 'pluginConfigs'; did you mean 'pluginConfig'?"),
        ({"plugins": {"score": {"enabled": [{"name": "os.system"}]}}}, "unknown plugin 'os.system'"),
        ({"plugins": {"bind": {"disabled": [{"name": "*"}]}}}, "spec.plugins.bind: needs at least one"),
        ({"plugins": 3}, "spec.plugins: expected a mapping"),
        ({"schedulerName": "default-scheduler"}, "release berth may not serve default-scheduler"),
        ({"schedulerName": "good"}, "'good' belongs to SchedulerProfile good"),
        ({"schedulerName": ["x"]}, "spec.schedulerName: expected a string"),
        ({"schedulerName": "\x1b[2J"}, r"'\x1b[2J' has a character that cannot be printed"),
    ]
    for i, (spec, complaint) in enumerate(cases):
        reason, message = profiles.create(f"bad-{i}", spec)
        assert reason == "Invalid"
        assert complaint in message
    assert profiles.place("good") == "busy"
    reason, message = profiles.create("odd", {"pluginConfig": [{"name": "Peaks"}]})
    assert reason == "Accepted"
    assert message.startswith("Accepted; spec.pluginConfig[0] has no effect: Peaks is a Go plugin")

    cluster.api.delete(KIND, "good")
    wait_for(lambda: profiles.verdict("bad-5")[0] == "Accepted", "the name to pass on", timeout=PROMPTLY)
    assert profiles.place("good") == "idle"
