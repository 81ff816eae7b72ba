"""Upgrades and rollbacks with Helm, good and bad, from today's chart and from the released one."""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from deploy.generate import DEPLOY
from tests.deploy.chart import CHART, NAMESPACE, RELEASED_CHART, HelmError
from tests.deploy.hook import run_with_hook
from tests.deploy.replicas import Replicas
from tests.support import make_node, make_pod, wait_for

CLASS = "scheduling.k8s.io/v1/PriorityClass"
LINUX = {"kubernetes.io/os": "linux"}
VALUES = {
    "replicas": 1,
    "plugins": {"cheaper_node.py": (DEPLOY / "examples" / "plugins" / "cheaper_node.py").read_text()},
    "config": {
        "profiles": [{"plugins": {"score": {"enabled": [{"name": "CheaperNode", "weight": 50}]}}}],
        "leaderElection": {"retryPeriod": "200ms"},
    },
}
# It drops the plugins too.
BAD = {"replicas": 1, "config": {"noSuchField": 1}}


@pytest.fixture
def controllers(cluster, supervise):
    supervise(cluster.plane.start_kube_scheduler(wait=False))
    supervise(cluster.plane.start_controller_manager(["deployment", "replicaset"]))


def names(objects):
    return {obj["metadata"]["name"] for obj in objects}


def files(release):
    return {obj["metadata"]["name"]: obj["data"] for obj in release.objects("ConfigMap")}


@contextmanager
def load(cluster):
    """Five new pods a second."""
    done = threading.Event()

    def create():
        for number in itertools.count():
            cluster.api.create(make_pod(f"load-{number}", cpu="1m"))
            if done.wait(0.2):
                return

    with ThreadPoolExecutor(1) as pool:
        creating = pool.submit(create)
        try:
            yield
        finally:
            done.set()
        creating.result()


@pytest.mark.usefixtures("controllers")
def test_from_the_released_chart_and_back_under_load(cluster, install):
    for name, price in (("dear", "9"), ("cheap", "0.1")):
        node = make_node(name, cpu=64, memory="64Gi", labels=LINUX | {"example.com/hourly-price": price})
        node["status"]["allocatable"]["pods"] = node["status"]["capacity"]["pods"] = "9000"
        cluster.create(node)
    release = install(VALUES, chart=RELEASED_CHART)
    replicas = Replicas(cluster, release)
    seen = replicas.roll_out()
    released = files(release)

    def nodes():
        return {
            pod["metadata"]["name"]: pod["spec"].get("nodeName") for pod in cluster.api.list("Pod", "default")
        }

    def serves():
        so_far = nodes()
        replicas.until(lambda: all(map(nodes().get, so_far)), "the pods so far to be bound")

    def roll(*arguments, values=None):
        release.helm(*arguments, values=values)
        pods = replicas.roll_out()
        assert not pods & seen
        seen.update(pods)
        serves()

    with load(cluster):
        release.helm("upgrade", CHART, values=BAD)
        (failed,) = replicas.until(
            lambda: [each for each in replicas.processes.values() if each.exit_code], "the new pod to exit"
        )
        assert "noSuchField" in failed.log()
        # The old pod's replacement needs the old ConfigMaps and the old PriorityClass.
        cluster.kubectl("delete", "pod", *seen, "-n", NAMESPACE, "--wait=false")
        replicas.until(lambda: not seen & replicas.processes.keys(), "the old pod to stop")
        cluster.create(make_pod("meanwhile"))
        serves()
        release.helm("rollback", "1")
        seen.update(replicas.roll_out())

        for flags, values in ((["--reset-then-reuse-values"], None), ([], VALUES)):
            roll("upgrade", CHART, *flags, values=values)
            roll("rollback", "1")
            assert files(release) == released
            assert names(release.objects(CLASS)) == {"berth.never-preempts"}
    serves()
    assert set(nodes().values()) == {"cheap"}, "every replica had its configuration and its plugin"


@pytest.mark.usefixtures("controllers", "kubelet")
def test_old_pods_keep_their_files_and_users_pods_their_room(cluster, install):
    cluster.create(make_node("n", cpu=1, labels=LINUX), make_pod("users", cpu="750m", node="n"))
    release = install(VALUES)

    def rolled_out():
        cluster.kubectl("rollout", "status", "deployment/berth", "-n", NAMESPACE, "--timeout=60s")

    def refusals():
        conditions = (each for pod in release.objects("Pod") for each in pod["status"].get("conditions", ()))
        return [each["message"] for each in conditions if each.get("reason") == "Unschedulable"]

    rolled_out()
    first = files(release)
    release.helm("upgrade", CHART, values=BAD)
    assert "preemptionPolicy=Never" in wait_for(refusals)[0]
    # By now the Deployment itself names neither the first files nor the class.
    for name in ("typo", "another-typo"):
        release.helm("upgrade", CHART, values=BAD | {"priorityClassName": name})
    assert first.items() < files(release).items()
    assert names(release.objects(CLASS)) == {"berth.never-preempts"}

    no_surge = {"replicas": 1, "strategy": {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}}}
    release.helm("upgrade", CHART, values=no_surge)
    rolled_out()
    assert "deletionTimestamp" not in cluster.pod("users")["metadata"]
    release.helm("upgrade", CHART, "--reset-then-reuse-values")
    assert files(release).keys() == {release.pod_spec()["volumes"][0]["configMap"]["name"]}

    release.helm("rollback", "1")
    assert files(release) == first
    release.helm("upgrade", CHART, values=BAD)
    run_with_hook(cluster, lambda: release.helm("uninstall"))
    assert release.objects("ConfigMap") + release.objects(CLASS) == []


def test_a_release_whose_objects_would_be_anothers_is_refused(install):
    first = install(name="foo", chart=RELEASED_CHART)
    with pytest.raises(HelmError, match="release foo already has objects named berth-foo"):
        install(name="berth-foo")
    first.helm("upgrade", CHART)
    assert names(first.objects("apps/v1/Deployment")) == {"berth-foo"}


def test_opting_in_fails_clearly_and_installs_nothing_where_the_api_is_not_served(cluster, install):
    with pytest.raises(HelmError, match="MutatingAdmissionPolicy API, which this cluster does not serve"):
        install({"namespaceOptIn": {"enabled": True}})
    assert cluster.api.list("apps/v1/Deployment") == []
