"""Fixtures for tests against a real control plane. Each pytest worker starts one, when first needed."""

import pytest
import structlog

from scheduler.sandbox.binaries import KUBERNETES_VERSION
from scheduler.sandbox.control_plane import ControlPlane
from tests.support.async_tests import pytest_pyfunc_call  # noqa: F401
from tests.support.cluster import Cluster
from tests.support.commands import run, write  # noqa: F401

pytest.register_assert_rewrite("tests.engine.history", "tests.engine.storm")

# Given to every `berth run` that the fixtures start.
BERTH_ARGUMENTS = ("--log-level", "debug", "--leader-elect=false")


def pytest_addoption(parser):
    group = parser.getgroup("differential", "the comparison with kube-scheduler")
    group.addoption("--decisions", type=int, default=300, help="how many decisions to compare")
    group.addoption("--seed", type=int, default=1, help="the first random cluster's seed")
    group = parser.getgroup("chaos", "the fault suite, which also reads --seed")
    group.addoption("--rounds", type=int, default=1, help="how many seeds to try for each fault")
    group.addoption("--nodes", type=int, default=20, help="how many nodes a burst fills; at least 20")
    parser.addoption(
        "--storms", type=int, default=72, help="how many random histories the engine goes through"
    )
    parser.addoption("--kubernetes", default=KUBERNETES_VERSION, help="the control plane's version")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.parent.name == "cluster" or {"shared_cluster", "plane"} & set(item.fixturenames):
            item.add_marker(pytest.mark.control_plane)


@pytest.fixture(autouse=True)
def reset_logging():
    """A command that runs in the test's process sets a log level, which would hide later tests' logs."""
    yield
    structlog.reset_defaults()


@pytest.fixture(scope="session")
def shared_cluster(pytestconfig):
    version = pytestconfig.getoption("kubernetes")
    # Older API servers drop a pod's resource claims unless they are told to keep them.
    flags = ["--feature-gates=DynamicResourceAllocation=true"] if version < "1.34" else []
    with ControlPlane(kubernetes_version=version, api_server_flags=flags) as plane:
        yield Cluster(plane)


@pytest.fixture
def cluster(shared_cluster):
    """An empty cluster: etcd and the API server alone. To break those, start a ControlPlane of your own."""
    yield shared_cluster
    shared_cluster.reset()


@pytest.fixture
def supervise(cluster):
    """Takes a process to end with the test, before the reset. A failed test shows the end of its log."""
    processes = []

    def add(process):
        processes.append(process)
        return process

    yield add
    for process in processes:
        process.kill()
        print(f"--- {process.name} ---", *process.log().splitlines()[-100:], sep="\n")


@pytest.fixture
def start_berth(cluster, supervise):
    """Starts `berth run` with the given arguments, and returns its process once it is ready."""
    return lambda *arguments, **options: supervise(
        cluster.plane.start_berth(*BERTH_ARGUMENTS, *arguments, **options)
    )


@pytest.fixture
def berth(start_berth):
    return start_berth()


@pytest.fixture
def kubelet(cluster, supervise):
    return supervise(cluster.plane.start_kubelet())


@pytest.fixture
def controller_manager(cluster, supervise):
    return supervise(cluster.plane.start_controller_manager())
