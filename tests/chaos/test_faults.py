"""Every fault, in mid-burst, against every invariant."""

import random

import pytest

from tests.chaos import claim_faults, gang_faults, neighbour_faults, quota_faults  # noqa: F401 (they add to FAULTS)
from tests.chaos.faults import FAULTS
from tests.chaos.proxy import Proxy
from tests.chaos.rig import ServiceHarness
from tests.chaos.workload import Burst

# These need --full-size. Each has another live fault of its class, and most are in tests/simulation too.
FAULT_VARIANTS = {
    "etcd_killed",
    "scheduler_killed",
    "plugin_raises",
    "bind_replies_lost_or_late",
    "requests_refused",
    "namespace_terminating",
    "watches_cut",
    "watches_split_mid_line",
    "watches_stalled",
    "gap_pod_recreated_on_another_node",
    "gap_preemptor_deleted_while_nominated",
    "token_expires",
    "allocations_land_after_their_pods_have_gone",
}


def pytest_generate_tests(metafunc):
    first, rounds = metafunc.config.getoption("seed"), metafunc.config.getoption("rounds")
    names = list(FAULTS)
    if not metafunc.config.getoption("full_size", False):
        names = [name for name in names if not FAULTS[name].is_long and name not in FAULT_VARIANTS]
    metafunc.parametrize(("name", "seed"), [(n, s) for s in range(first, first + rounds) for n in names])


@pytest.fixture(scope="module")
def shared_rig(plane, records):
    with Proxy(plane.server, plane.credentials) as proxy:
        rig = ServiceHarness(plane, proxy, records)
        controller = plane.start_controller_manager(["resourceclaim-controller"])
        yield rig
        controller.kill()
        rig.stop()


@pytest.fixture
def rig(shared_rig, request):
    failures = request.session.testsfailed
    yield shared_rig
    if request.session.testsfailed > failures:
        shared_rig.report()
        shared_rig.proxy.allow_binds()
        shared_rig.stop()


def turn_over(api, leaving, arriving):
    for name in leaving:
        api.delete("Pod", name)
    api.create_all(arriving)


def test_fault(rig, name, seed, pytestconfig):
    rng, nodes = random.Random(f"{name}/{seed}"), pytestconfig.getoption("nodes")
    fault, burst = FAULTS[name], Burst(rng, nodes)
    rig.begin(fault.lease)
    rig.api.create_all(burst.setting)
    early = rig.proxy.binds + (count := rng.randint(nodes // 2, 3 * nodes // 2))
    rig.proxy.allow_binds(count)
    rig.api.create_all(burst.backlog)
    rig.wait(lambda: rig.proxy.binds >= early, "the burst to begin")
    rig.api.create_all(burst.preemptors)
    turn_over(rig.api, *burst.turnovers[0])

    fault.inject(rig, rng)
    turn_over(rig.api, *burst.turnovers[1])

    assert rig.verdict(fault.stray_writes) == []
    assert rig.checker.binds > 3 * nodes
    assert rig.checker.devices.allocations > nodes // 2
    assert rig.checker.evictions >= 2 * len(burst.preemptors)
