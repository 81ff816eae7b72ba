"""No pod, tenant or neighbour stops scheduling for the others. `--full-size` uses large clusters."""

import contextlib
import fcntl
import os

import pytest

from benchmarks.observe import cpu_seconds, memory_mib
from tests.chaos.tenancy import Tenancy
from tests.support import tenants
from tests.support.admission import refusing_deletion
from tests.support.tenants import BYSTANDERS, NEVER_VIOLATE_BUDGETS, NOISY, RESIDENTS
from tests.support.webhook import Webhook

# Twice the benchmark's targets. Both count CPU time, which a busy machine does not add to.
MAX_CORE_SHARE = 0.5
MAX_PLAN_SECONDS = 6
MAX_ADDED_MIB = 150
# For what takes an attempt or two on a cluster of a few pods.
FEW_ATTEMPTS = 30
PROTECTED = "Preemption would violate a PodDisruptionBudget"


@pytest.fixture
def shared(plane, tmp_path):
    with contextlib.closing(Tenancy(plane, tmp_path)) as tenancy:
        yield tenancy


@pytest.fixture
def sized(pytestconfig):
    return lambda small, full: full if pytestconfig.getoption("full_size") else small


def test_a_webhook_that_fails_for_one_namespace(shared, sized):
    count = sized(40, 300)
    shared.store([*tenants.nodes(10), *tenants.backlog(count)])
    with Webhook(shared.plane, NOISY, status=500) as webhook:
        shared.start()
        shared.wait(lambda: webhook.binds, "a bind to fail")
        shared.arrive(sized(5, 40))
        shared.check()
        assert shared.unbound(NOISY) == count


def test_a_webhook_that_is_slow_for_one_namespace(shared, sized):
    shared.store([*tenants.nodes(10), *tenants.backlog(300)])
    with Webhook(shared.plane, NOISY, delay=3) as webhook:
        shared.start()
        shared.wait(lambda: webhook.binds, "a bind to be held up")
        shared.arrive(sized(5, 40))
        shared.check()
        shared.wait(lambda: shared.unbound(NOISY) < 300, "the slow namespace to be served too")


def test_a_namespace_recovers_when_its_webhook_is_removed(shared, sized):
    nodes, bystanders = sized(12, 77), 8
    # Every CPU is needed, so room that is given twice overfills a node, and room that is lost strands a pod.
    shared.store([*tenants.nodes(nodes, cpu=4), *tenants.backlog(4 * nodes - bystanders, cpu=1)])
    with Webhook(shared.plane, NOISY, status=500) as webhook:
        shared.start()
        shared.wait(lambda: webhook.binds, "a bind to fail")
        shared.arrive(bystanders, cpu=1)
    shared.wait(lambda: not shared.unbound(NOISY), "the namespace to recover")
    shared.check()
    assert shared.unbound(BYSTANDERS) == 0


@pytest.mark.parametrize(
    ("costly", "count", "nodes", "per_node"),
    [
        pytest.param(tenants.with_broad_terms, 1000, 1000, 10, id="preferred-terms"),
        pytest.param(tenants.with_comparisons, 6000, 1000, 0, id="comparisons"),
        pytest.param(tenants.with_bare_terms, 40_000, 5000, 0, id="required-terms"),
    ],
)
def test_a_pod_past_a_limit_is_refused(shared, sized, costly, count, nodes, per_node):
    shared.store(tenants.full_cluster(sized(nodes // 5, nodes), per_node))
    shared.start()
    before = memory_mib(shared.berth.pid)
    shared.api.create(costly(count))
    shared.arrive(3)
    shared.check()
    assert memory_mib(shared.berth.pid) - before < MAX_ADDED_MIB
    verdict = shared.wait(lambda: tenants.verdicts(shared.api, NOISY)["costly"], "a verdict")
    assert verdict["status"] == "False"
    assert "Berth's limit is" in verdict["message"]


def test_a_running_pod_past_the_limits_keeps_its_rules(shared, sized):
    def on(node):
        return {"nodeSelector": {"kubernetes.io/hostname": node}}

    terms = 20_000
    shared.store(tenants.nodes(sized(1000, 5000)))
    shared.start()
    before = memory_mib(shared.berth.pid)
    shared.api.create(tenants.repelling(terms, "node-0"))
    # Only the last term matches these, so a scheduler that reads just the first ones lets them in.
    repelled = {"labels": {"n": str(terms - 1)}}
    shared.api.create(tenants.pod("repelled", BYSTANDERS, **repelled, **on("node-0")))
    shared.arrive(1, **repelled, **on("node-1"))
    shared.arrive(3)
    verdict = shared.wait(lambda: tenants.verdicts(shared.api, BYSTANDERS)["repelled"], "a verdict")
    assert verdict["status"] == "False"
    shared.api.delete("Pod", "repelled", BYSTANDERS)
    shared.check()
    assert memory_mib(shared.berth.pid) - before < MAX_ADDED_MIB


def test_a_gang_that_preempts_among_budgets_that_allow_nothing(shared, sized):
    # The cost is members times pods, so the small cluster gets the larger gang.
    nodes, members = sized((250, 96), (1000, 32))
    shared.store(tenants.protected_cluster(nodes, 30))
    shared.start()
    before = cpu_seconds(shared.berth.pid)
    shared.api.create_all(tenants.gang("gang", members))
    shared.arrive(3)
    shared.wait(lambda: tenants.is_planned(shared.api), "the gang's plan")
    planning = cpu_seconds(shared.berth.pid) - before
    shared.wait(lambda: not shared.unbound(NOISY), "the gang to be bound")
    shared.check()
    assert planning < MAX_PLAN_SECONDS


def test_urgent_pods_that_can_never_preempt(shared, sized):
    shared.store([*tenants.protected_cluster(sized(200, 1000), 30), *tenants.preemptors(40)])
    shared.start(NEVER_VIOLATE_BUDGETS)
    shared.wait(lambda: all(tenants.verdicts(shared.api, NOISY).values()), "the first attempts")
    share = shared.churn(sized(5, 30))
    shared.check()
    assert share < MAX_CORE_SHARE
    assert all(PROTECTED in verdict["message"] for verdict in tenants.verdicts(shared.api, NOISY).values())


def test_gangs_that_wait_for_one_node_more(shared, sized):
    gangs, nodes = sized((12, 200), (80, 1000))
    shared.store(tenants.full_cluster(nodes, 10, with_gpus=63))
    objects = list(tenants.gpu_gangs(gangs, 64))
    shared.api.create_all(obj for obj in objects if obj["kind"] == "PodGroup")
    shared.store(obj for obj in objects if obj["kind"] == "Pod")
    shared.start()
    shared.wait(lambda: all(tenants.verdicts(shared.api, NOISY).values()), "the first attempts")
    share = shared.churn(sized(5, 30))
    shared.check()
    assert share < MAX_CORE_SHARE
    assert shared.unbound(NOISY) == 64 * gangs


def test_nobody_reads_stderr(shared, sized, tmp_path):
    os.mkfifo(tmp_path / "stderr")
    with open(os.open(tmp_path / "stderr", os.O_RDONLY | os.O_NONBLOCK), "rb") as pipe:
        fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, sized(4096, 65536))
        shared.store(tenants.nodes(20))
        shared.start(stderr=tmp_path / "stderr")
        # Each bind logs about 100 bytes.
        shared.arrive(sized(150, 2000), pause=0)
        shared.check()
        assert b"took the lease" in pipe.read()


def store_two_victims(shared, first_choice):
    """Each fills a node. The one on node-0 is the less important, so it is the one to pick if it can go."""
    first = tenants.running(first_choice, "node-0", cpu=4, priority=0)
    second = tenants.running("second-choice", "node-1", NOISY, cpu=4, priority=500)
    shared.store([*tenants.nodes(2, cpu=5), first, second])


def test_a_policy_refuses_to_delete_a_victim_with_uid_in_its_name(shared):
    store_two_victims(shared, "druid-0")
    with refusing_deletion(shared.api, "druid-0", RESIDENTS):
        shared.start()
        shared.api.create_all(tenants.preemptors(1))
        refusal = "preemption: cannot evict a pod in another namespace: the API server answered HTTP 422"
        shared.wait(lambda: refusal in shared.messages("noisy-0"), "the refusal to be reported", FEW_ATTEMPTS)
        assert shared.wait(lambda: shared.node_of("noisy-0"), "another victim", FEW_ATTEMPTS) == "node-1"
        shared.arrive(1)
        shared.check()
        assert shared.node_of("druid-0", RESIDENTS) == "node-0"


def test_a_budget_with_an_empty_selector_protects_its_whole_namespace(shared):
    store_two_victims(shared, "protected")
    shared.store([tenants.spent_budget("all", {})])
    shared.start(NEVER_VIOLATE_BUDGETS)
    first, second = tenants.preemptors(2)
    shared.api.create(first)
    assert shared.wait(lambda: shared.node_of("noisy-0"), "another victim", FEW_ATTEMPTS) == "node-1"
    # A refused eviction also leads to another victim, but the budget should have been known beforehand.
    assert "cannot evict" not in shared.messages("noisy-0")
    shared.api.create(second)
    shared.wait(lambda: PROTECTED in shared.messages("noisy-1"), "the budget to be named", FEW_ATTEMPTS)
    shared.arrive(1)
    shared.check()
    assert shared.node_of("protected", RESIDENTS) == "node-0"
