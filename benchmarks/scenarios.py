"""What is measured. To add a scenario, add its objects to `workloads` and an entry to `scenarios`."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from benchmarks import lifelike, troubles, verify, workloads
from benchmarks.prepare import Layer
from benchmarks.traffic import Traffic
from tests.support import quotas, tenants

BERTH, KUBE_SCHEDULER, LIMIT = "berth", "kube-scheduler", "limit"
ENGINE, FLAT_COST, RACKS, STEPS = "engine", "flat-cost", "racks", "steps"


@dataclass(frozen=True)
class Scenario:
    name: str
    title: str
    nodes: int
    # How many pods in the measured namespace must be bound.
    pods: int
    # Scenarios that begin with the same layers share the work of creating them.
    layers: tuple[Layer, ...]
    # With traffic, the measured pods arrive during the run. Without, they are a backlog in the layers.
    traffic: Traffic | None = None
    # How many background pods must have been refused before the traffic starts.
    waiting: int = 0
    # Takes the measured pods' `verify.Placed`, and yields what is wrong with them.
    rule: Callable | None = None
    contenders: tuple[str, ...] = (BERTH, KUBE_SCHEDULER)
    opt_in: bool = False
    # Run with leader election, and watch the lease and the probes.
    elects: bool = False
    # What another tenant does meanwhile. The measured pods then arrive one each second.
    trouble: troubles.Trouble | None = None
    # Fields of the scheduler's profile.
    profile: dict | None = None
    # That of the measured pods. None for all.
    namespace: str | None = workloads.MEASURED
    # The seconds that are added to each round trip between the scheduler and the API server.
    round_trip: float = 0
    # Nothing is scheduled. The status of the "pods" or of the "nodes" is written again and again.
    upkeep: str = ""


def _layer(objects, *arguments, **options):
    return Layer(objects.__name__, partial(objects, *arguments), **options)


def scenarios(nodes, pods):
    def scenario(name, title, *layers, nodes=nodes, pods=pods, **options):
        return Scenario(name, title, nodes, pods, (_layer(workloads.cluster, nodes), *layers), **options)

    plain, full = _layer(workloads.plain, pods), _layer(workloads.running, nodes, 10)
    half, quarter, few_nodes = max(pods // 2, 2), max(pods // 4, 2), max(nodes // 10, 1)
    churn, teams = Traffic(churn=True), min(200, quarter)
    # They take at most half of the GPUs that suit.
    gpu_pods = min(quarter, 2 * few_nodes)
    gpu_backlog, gpu_run = (
        _layer(workloads.with_gpus, gpu_pods),
        {"pods": gpu_pods, "rule": verify.a_large_gpu_each},
    )
    crd, leader = _layer(workloads.pod_group_crd), {"pods": quarter, "contenders": (BERTH,), "elects": True}
    return [
        *_lifelike(nodes, pods),
        scenario("plain", "Plain pods", plain, contenders=(BERTH, KUBE_SCHEDULER, LIMIT)),
        scenario("spread", "Hard zone spread", _layer(workloads.spread, pods), rule=verify.even_zones),
        scenario(
            "anti-affinity",
            "Required anti-affinity by host",
            _layer(workloads.anti_affinity, pods, nodes),
            rule=verify.one_per_host,
        ),
        scenario("varied", "200 apps, varied requests, soft rules", _layer(workloads.varied, pods)),
        scenario("deployments", "Pods of Deployments", _layer(workloads.deployments, pods, makes_pods=pods)),
        scenario("small", f"Plain pods on {few_nodes:,} nodes", plain, nodes=few_nodes),
        scenario("volumes", "Bound CSI volumes", _layer(workloads.with_volumes, pods, nodes)),
        scenario(
            "devices",
            f"A GPU each, of {8 * few_nodes:,}",
            _layer(workloads.gpu_slices, few_nodes),
            gpu_backlog,
            nodes=few_nodes,
            **gpu_run,
        ),
        scenario(
            "devices-large",
            f"A GPU each, of {8 * nodes:,}",
            _layer(workloads.gpu_slices, nodes),
            gpu_backlog,
            contenders=(BERTH,),
            **gpu_run,
        ),
        Scenario(
            "packing",
            "GPU pods of 100 shapes, packed",
            nodes,
            pods,
            (_layer(workloads.gpu_cluster, nodes), _layer(workloads.mixed_gpu_pods, pods)),
            contenders=(BERTH,),
            profile=workloads.packing_profile(),
        ),
        scenario(
            "quotas",
            f"Plain pods of {teams} teams with quotas",
            _layer(workloads.team_setting, teams),
            _layer(workloads.team_pods, pods, teams),
            contenders=(BERTH,),
            profile=quotas.SHARING,
            namespace=None,
        ),
        scenario("latency", "A steady 100 pods/s", pods=half, traffic=Traffic(per_second=100)),
        scenario("churn", "Churn", traffic=churn),
        scenario(
            "churn-waiting",
            f"Churn, {half:,} pods unschedulable",
            _layer(workloads.unschedulable, half),
            traffic=churn,
            waiting=half,
        ),
        scenario("large", f"{10 * nodes:,} running pods", full, _layer(workloads.plain, half), pods=half),
        scenario(
            "preemption",
            "Preemption on a full cluster",
            full,
            _layer(workloads.preemptors, quarter),
            pods=quarter,
        ),
        scenario("gang", f"One gang of {quarter:,}", crd, _layer(workloads.gang, quarter), **leader),
        scenario("no-gang", f"{quarter:,} single pods", crd, _layer(workloads.plain, quarter), **leader),
        scenario(
            "huge",
            f"{30 * nodes:,} running pods",
            _layer(workloads.running, nodes, 30),
            _layer(workloads.plain, half),
            pods=half,
            opt_in=True,
        ),
        *_with_trouble(max(nodes // 5, 8), pods),
    ]


def _lifelike(nodes, pods):
    many, few = max(2 * nodes // 5, 2), max(nodes // 25, 2)
    half, quarter, eighth = (max(pods // share, 2) for share in (2, 4, 8))
    running = lifelike.Running(many, 10)
    large = (_layer(lifelike.cluster, many), _layer(running.template, then=running.copy))
    small, backlog = _layer(lifelike.cluster, few), _layer(lifelike.pending, half)
    arrivals = Traffic(per_second=50, workload=lifelike.pending)
    starting = (small, _layer(lifelike.starting, eighth, few))
    everyone = (BERTH, KUBE_SCHEDULER, LIMIT)
    return [
        Scenario(
            "lifelike", "Lifelike pods in a backlog", many, half, (*large, backlog), contenders=everyone
        ),
        Scenario("arrivals", "Lifelike pods, 50 a second", many, quarter, large, arrivals),
        Scenario(
            "start-up",
            "Lifelike pods, from creation to Ready",
            many,
            eighth,
            large,
            replace(arrivals, per_second=25, kubelet=True),
        ),
        Scenario("status", "Pods' status updates", few, eighth, starting, upkeep="pods"),
        Scenario("heartbeats", "Nodes' heartbeats", few, eighth, starting, upkeep="nodes"),
        Scenario("far", "Lifelike pods, 100 ms away", few, half, (small, backlog), round_trip=0.1),
    ]


def _with_trouble(nodes, pods):
    seconds = min(max(pods // 10, 2), 30)

    def scenario(name, title, trouble, *layers, **options):
        layers = (_layer(tenants.setting), *layers)
        return Scenario(name, title, nodes, seconds, layers, trouble=trouble, elects=True, **options)

    held_up, hopeless, gangs = max(3 * pods // 40, 1), max(pods // 100, 1), max(pods // 50, 1)
    # A member that preempts takes its node's spare CPU too, so some nodes must be left for the measured pods.
    members, size = min(nodes // 2, 32), min(nodes, 64)
    backlog = (_layer(tenants.nodes, nodes, stored=True), _layer(tenants.backlog, held_up))
    full = _layer(tenants.full_cluster, nodes, 10, stored=True)
    protected = _layer(tenants.protected_cluster, nodes, 30, stored=True)
    crd, alone = _layer(workloads.pod_group_crd), {"contenders": (BERTH,)}
    return [
        scenario(
            "failing-webhook",
            f"A webhook answers 500 for {held_up:,} pods",
            troubles.BehindWebhook(status=500),
            *backlog,
        ),
        scenario(
            "slow-webhook",
            f"A webhook takes 3 s for {held_up:,} pods",
            troubles.BehindWebhook(delay=3),
            *backlog,
        ),
        scenario("terms-1000", "A pod with 1,000 anti-affinity terms", troubles.CostlyPod(1000), full),
        scenario("terms-100", "A pod with 100 anti-affinity terms", troubles.CostlyPod(100), full),
        scenario(
            "gang-budgets",
            f"A gang of {members} preempts among {3 * nodes:,} spent budgets",
            troubles.PreemptingGang(members),
            crd,
            protected,
            **alone,
        ),
        scenario(
            "hopeless-pods",
            f"{hopeless:,} urgent pods can never preempt",
            troubles.Hopeless(seconds, tenants.NEVER_VIOLATE_BUDGETS),
            crd,
            protected,
            _layer(tenants.preemptors, hopeless),
            **alone,
        ),
        scenario(
            "hopeless-gangs",
            f"{gangs:,} gangs of {size} wait for {size - 1} nodes",
            troubles.Hopeless(seconds),
            crd,
            _layer(tenants.full_cluster, nodes, 10, size - 1, stored=True),
            _layer(tenants.gpu_gangs, gangs, size),
            **alone,
        ),
    ]
