"""`berth simulate` and `berth capacity`, from files."""

from collections import Counter

import pytest

from deploy.generate import DEPLOY
from tests.support import make_deployment, make_node, make_pod
from tests.support.builders import make_owner_reference
from tests.support.commands import JSON
from tests.support.engine import HEADER, away_from, manifest, near, pod_term, spread
from tests.support.storage import DRIVER, ephemeral, make_claim, make_class, make_volume, mounts, owned_by

ZONED = [make_node(f"n{i}", zone=f"zone-{zone}") for i, zone in enumerate("aab", 1)]
GROUP = "scheduling.x-k8s.io/pod-group"


def make_workload(kind, name, version="apps/v1", pod=None, **spec):
    template = make_deployment(name, 1, **(pod or {}))["spec"]
    del template["replicas"]
    return manifest(version, kind, name, spec=template | spec)


def set_owner(pod, kind, name, **labels):
    owner = make_owner_reference(kind, name, uid="1")
    pod["metadata"] |= {"ownerReferences": [owner], "labels": labels}
    return pod


def test_the_json_and_the_exit_code(run):
    nodes = [make_node("n1"), make_pod("there", cpu=2, node="n1")]
    result = run("simulate", nodes, [make_pod("a", cpu=2), make_pod("b", cpu=5)], *JSON)
    refusal = (
        "0/1 nodes are available: 1 Insufficient cpu. preemption: 0/1 nodes are available: 1 Preemption "
    )
    assert result.code == 1
    assert result.json == {
        "pods": [
            {"namespace": "default", "name": "a", "node": "n1", "message": "", "devices": []},
            {
                "namespace": "default",
                "name": "b",
                "node": None,
                "message": f"{refusal}is not helpful for scheduling.",
                "devices": [],
            },
        ],
        "evicted": [],
        "gangs": [],
        "warnings": [],
        "devices": {},
        "resources": {
            "cpu": {"requested": 4000, "allocatable": 4000},
            "memory": {"requested": 0, "allocatable": 16 * 2**30},
            "pods": {"requested": 2, "allocatable": 110},
        },
        "profiles": [{"schedulerName": "berth", "profile": "default", "source": "built in"}],
        "notes": [],
    }
    assert run("simulate", nodes, [make_pod("a", cpu=2)]).code == 0


def test_the_text_has_placements_reasons_and_bars_in_80_columns(run):
    result = run("simulate", ZONED, [make_deployment("web", 30, cpu="500m")])
    assert "Placed 24 of 30 pods on 3 nodes. 6 would stay Pending." in result.out
    assert "Deployment default/web: 24 of 30, on" in result.out
    assert "3 Insufficient cpu." in result.out
    assert "cpu [####################] 100% 12 of 12" in result.words
    assert max(map(len, result.out.splitlines())) <= 80


def test_a_seed_repeats_and_another_differs(run):
    objects = [*(make_node(f"n{i}") for i in range(30)), make_deployment("web", 5)]
    first, again, other = (run("simulate", objects, "--seed", seed).out for seed in (1, 1, 2))
    assert first == again != other


def test_each_workload_makes_the_pods_that_its_controller_would(run):
    nodes = [make_node("n1"), make_node("n2", unschedulable=True), make_node("n3", taints=["a:NoSchedule"])]
    workloads = [
        make_workload("DaemonSet", "agent"),
        make_workload("StatefulSet", "db", replicas=2, ordinals={"start": 5}),
        make_workload("Job", "batch", "batch/v1", parallelism=5, completions=2),
        make_workload("Job", "paused", "batch/v1", suspend=True),
        manifest("batch/v1", "CronJob", "nightly"),
    ]
    result = run("simulate", nodes, workloads, *JSON)
    on_n1 = dict.fromkeys(["agent-n1", "db-5", "db-6", "batch-0", "batch-1"], "n1")
    assert result.nodes == on_n1 | {"agent-n2": "n2"}
    assert result.json["notes"] == [
        "Not simulated: 1 CronJob.",
        "Job default/paused is suspended, so it makes no pods.",
    ]


def test_nothing_that_could_make_pods_is_passed_over_without_a_word(run):
    objects = [
        make_workload("Deployment", "held", paused=True),
        make_workload("DaemonSet", "driver", pod={"nodeSelector": {"gpu": "yes"}}),
        manifest("kubeflow.org/v1", "PyTorchJob", "train"),
        manifest("sparkoperator.k8s.io/v1beta2", "SparkApplication", "etl"),
        manifest("autoscaling/v2", "HorizontalPodAutoscaler", "web"),
        manifest("networking.k8s.io/v1", "Ingress", "web"),
        manifest("v1", "Secret", "key"),
    ]
    result = run("simulate", ZONED, objects, *JSON)
    assert result.nodes == {}
    assert result.json["notes"] == [
        "Not simulated: 1 PyTorchJob, 1 SparkApplication, 1 HorizontalPodAutoscaler.",
        "Deployment default/held is paused, so it makes no pods.",
        "DaemonSet default/driver makes no pods: there is no node that it selects and tolerates.",
    ]


def test_a_replica_set_makes_its_pods_unless_its_deployment_does(run):
    replica_set = set_owner(make_workload("ReplicaSet", "web-abc", replicas=2), "Deployment", "web")
    assert list(run("simulate", ZONED, [replica_set], *JSON).nodes) == ["web-abc-0", "web-abc-1"]
    assert list(run("simulate", ZONED, [replica_set, make_deployment("web", 1)], *JSON).nodes) == ["web-0"]
    labels = {"app": "web-abc", "pod-template-hash": "abc"}
    running = set_owner(make_pod("web-abc-x", node="n1"), "ReplicaSet", "web-abc", **labels)
    assert list(run("simulate", ZONED, [replica_set, running], *JSON).nodes) == ["web-abc-0"]
    job = set_owner(make_workload("Job", "nightly-1", "batch/v1"), "CronJob", "nightly")
    assert list(run("simulate", ZONED, [job], *JSON).nodes) == ["nightly-1-0"]


def test_a_gpu_pod_is_told_of_the_toleration_that_eks_and_gke_would_add(run):
    flag, gpu = "--tolerate-extended-resources", "nvidia.com/gpu"
    node = make_node("n1", taints=[f"{gpu}=present:NoSchedule"])
    node["status"]["allocatable"][gpu] = "2"
    objects = [node, make_deployment("train", 1, requests={gpu: 1})]
    for command in (["simulate"], ["explain", "train"], ["capacity"]):
        assert flag in run(*command, objects).words
        assert flag not in run(*command, objects, flag).words
    assert run("simulate", objects, *JSON).nodes == {"train-0": None}
    assert run("simulate", objects, flag, *JSON).nodes == {"train-0": "n1"}
    # A server has already had its say on the first, and the second asks for no GPU.
    others = [node, make_pod("stored", requests={gpu: 1}, metadata={"resourceVersion": "1"}), make_pod("cpu")]
    assert flag not in run("simulate", others).words
    assert run("simulate", others, flag, *JSON).nodes == {"stored": None, "cpu": None}


def test_a_workload_keeps_the_pods_that_match_it_and_replaces_the_others(run):
    pod = make_pod("web-abc-x", cpu=3, node="n1")
    cluster = [*ZONED, set_owner(pod, "ReplicaSet", "web-abc", app="web", **{"pod-template-hash": "abc"})]
    assert sorted(run("simulate", cluster, [make_deployment("web", 3, cpu=3)], *JSON).nodes.values()) == [
        "n2",
        "n3",
    ]
    assert len(run("simulate", cluster, [make_deployment("web", 3, cpu=4)], *JSON).nodes) == 3
    assert run("simulate", cluster, [make_deployment("web", 3, cpu=4)]).code == 0


def test_a_pod_that_needs_a_later_one_is_tried_again(run):
    pods = [
        make_pod(f"p{i}", labels={"app": f"a{i}"}, affinity=near(pod_term(f"a{i + 1}"))) for i in range(4)
    ]
    nodes = run("simulate", ZONED, [*pods, make_pod("last", labels={"app": "a4"})], *JSON).nodes
    assert len(set(nodes.values())) == 1
    assert nodes["p0"]


def test_preemption_evicts_and_spares_a_budget_that_has_no_status_yet(run):
    budget = manifest("policy/v1", "PodDisruptionBudget", "db")
    budget["spec"] = {"maxUnavailable": "50%", "selector": {"matchLabels": {"app": "db"}}}
    there = [make_pod(f"db-{i}", cpu=4, node=f"n{i}", labels={"app": "db"}) for i in (1, 2)]
    there.append(make_pod("other", cpu=4, node="n3", priority=5))
    urgent = [make_pod(f"urgent-{i}", cpu=4, priority=9) for i in (1, 2)]
    result = run("simulate", ZONED, [budget, *there, *urgent], *JSON)
    assert result.code == 0
    assert [victim["name"][:2] for victim in result.json["evicted"]] == ["db", "ot"]


def test_a_gated_pod_says_so(run):
    result = run("simulate", ZONED, [make_pod("p", schedulingGates=[{"name": "quota"}])], *JSON)
    assert result.json["pods"][0]["message"] == "waiting for scheduling gates: [quota]"


def test_a_gang_is_placed_whole_or_not_at_all(run):
    group = manifest("scheduling.x-k8s.io/v1alpha1", "PodGroup", "train", spec={"minMember": 4})
    gang = [group, make_deployment("train", 4, cpu=3, labels={GROUP: "train"})]
    pods = run("simulate", ZONED, gang, *JSON).json["pods"]
    assert [pod["node"] for pod in pods] == [None] * 4
    assert "3 of 4 fit" in pods[0]["message"]
    assert run("simulate", ZONED, gang, "--add-nodes", "n1=1").code == 0


def test_members_with_no_pod_group_are_placed_singly_with_a_note(run):
    result = run("simulate", ZONED, [make_deployment("train", 2, labels={GROUP: "train"})])
    assert result.code == 0
    assert "Some pods name a PodGroup" in result.out


def test_claims_are_bound_or_provisioned(run):
    def storage_class(name, provisioner, mode):
        fields = {"provisioner": provisioner, "volumeBindingMode": mode}
        return manifest("storage.k8s.io/v1", "StorageClass", name, namespace=None, **fields)

    def database(name, **claim):
        spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}, **claim}
        templates = [{"metadata": {"name": "data"}, "spec": spec}]
        return make_workload("StatefulSet", name, replicas=2, volumeClaimTemplates=templates)

    cloud = storage_class("cloud", "disk.example.com", "WaitForFirstConsumer")
    cloud["metadata"]["annotations"] = {"storageclass.kubernetes.io/is-default-class": "true"}
    on_n3 = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": ["n3"]}]}
    volume = {"capacity": {"storage": "2Gi"}, "accessModes": ["ReadWriteOnce"], "storageClassName": "local"}
    volume["nodeAffinity"] = {"required": {"nodeSelectorTerms": [on_n3]}}
    for mode in ("WaitForFirstConsumer", "Immediate"):
        objects = [
            cloud,
            storage_class("local", "kubernetes.io/no-provisioner", mode),
            manifest("v1", "PersistentVolume", "disk", namespace=None, spec=volume),
            database("any"),
            database("local", storageClassName="local"),
        ]
        nodes = run("simulate", ZONED, objects, *JSON).nodes
        assert all([nodes["any-0"], nodes["any-1"]])
        assert (nodes["local-0"], nodes["local-1"]) == ("n3", None)


def test_draining_moves_all_but_daemons(run):
    there = [make_pod(f"p{i}", cpu=3, node=f"n{i}") for i in (1, 2)]
    there.append(set_owner(make_pod("agent", node="n1"), "DaemonSet", "agent"))
    assert run("simulate", ZONED, there, "--drain", "n1", *JSON).nodes == {"p1": "n3"}
    zone = run("simulate", ZONED, there, "--drain-zone", "zone-a", *JSON)
    assert (zone.code, zone.nodes) == (1, {"p1": "n3", "p2": None})
    assert "did you mean 'zone-a'" in run("simulate", ZONED, "--drain-zone", "zone-aa").err


def test_a_budget_that_would_block_a_drain_is_named(run):
    spec = {"minAvailable": 1, "selector": {"matchLabels": {"app": "db"}}}
    budget = manifest("policy/v1", "PodDisruptionBudget", "db", spec=spec)
    pods = [make_pod(f"db-{i}", node=f"n{i}", labels={"app": "db"}) for i in (1, 2)]
    warning = "PodDisruptionBudget default/db allows no eviction"
    assert warning in run("simulate", ZONED, [budget, pods[0]], "--drain", "n1").words
    assert warning not in run("simulate", ZONED, [budget, *pods], "--drain", "n1").words


def test_added_nodes_have_hostnames_and_daemons_of_their_own(run):
    cluster = [make_node("n1"), set_owner(make_pod("agent-x", cpu=1, node="n1"), "DaemonSet", "agent")]
    web = make_deployment("web", 4, cpu=1, affinity=away_from(pod_term("web")))
    result = run("simulate", cluster, [web], "--add-nodes", "n1=2", *JSON)
    assert Counter(result.nodes.values()) == {"n1": 1, "n1-new-1": 2, "n1-new-2": 2, None: 1}
    assert "the limit is 100,000" in run("simulate", cluster, "--add-nodes", "n1=999999999").err


def test_comparing_profiles_shows_fragmentation(run):
    gpu = "nvidia.com/gpu"
    nodes = [make_node(f"n{i}", resources={gpu: 2}) for i in range(2)]
    pods = [make_pod(f"p{i}", cpu=1, requests={gpu: n}) for i, n in enumerate((1, 1, 2))]
    packing = DEPLOY / "profiles" / "gpu-packing.yaml"
    words = run("simulate", nodes, pods, "--compare", packing).words
    assert "Placed 2 3 Pending 1 0" in words
    assert f"{gpu} [########........] 50% no refusal" in words
    assert run("simulate", nodes, pods, "--config", packing).code == 0
    # A SchedulerProfile among the manifests serves the pods that name it.
    assert run("simulate", nodes, pods, "-f", packing).code == 1
    assert run("simulate", nodes, pods, "-f", packing, "--profile", "gpu-packing").code == 0


def test_extenders_are_not_called_and_the_output_says_so(run, write):
    extender = {"urlPrefix": "https://127.0.0.1:1", "filterVerb": "f", "tlsConfig": {"caFile": "/absent"}}
    result = run("simulate", ZONED, [make_pod("p")], "--config", write([HEADER | {"extenders": [extender]}]))
    assert result.code == 0
    assert "has extenders. They were not called" in result.words


def test_users_plugins_and_node_pools_take_part(run, write):
    source = "from scheduler import *\n@node_filter('NotN1')\ndef not_n1(pod, node):\n"
    plugin = write(source + "    return Reject('is n1') if node.name == 'n1' else None\n", "plugin.py")
    config = write([HEADER | {"profiles": [{"plugins": {"filter": {"enabled": [{"name": "NotN1"}]}}}]}])
    flags = ("--plugin", plugin, "--config", config, "--node-pool", "topology.kubernetes.io/zone=zone-a")
    assert set(run("simulate", ZONED, [make_deployment("web", 4)], *flags, *JSON).nodes.values()) == {"n2"}
    assert "is n1" in run("explain", "p", ZONED, [make_pod("p", cpu=9)], *flags).out


def test_node_metrics_feed_the_load_plugins(run, write):
    config = write([HEADER | {"profiles": [{"plugins": {"filter": {"enabled": [{"name": "NodeLoadFit"}]}}}]}])
    metrics = [
        manifest("metrics.k8s.io/v1beta1", "NodeMetrics", name, usage={"cpu": cpu, "memory": "1Gi"})
        for name, cpu in (("n1", "3900m"), ("n2", "100m"), ("n3", "3900m"))
    ]
    web = [make_deployment("web", 3, cpu="100m")]
    assert set(run("simulate", ZONED, web, metrics, "--config", config, *JSON).nodes.values()) == {"n2"}
    assert "there are no NodeMetrics" in run("simulate", ZONED, web, "--config", config).words
    metrics[0]["usage"] = {"cpus": "1"}
    assert (
        "n1: usage: unknown resource 'cpus'" in run("simulate", ZONED, web, metrics, "--config", config).err
    )
    metrics[0]["useage"] = metrics[0].pop("usage")
    assert "did you mean 'usage'" in run("simulate", ZONED, web, metrics, "--config", config).err


def test_capacity_counts_and_names_what_runs_out(run):
    cluster = [*ZONED, make_node("n4", taints=["a:NoSchedule"]), make_pod("there", cpu=3, node="n1")]
    pod = [make_pod("p", cpu="900m", memory="1Gi", priority=100)]
    answer = run("capacity", cluster, pod, *JSON).json
    assert (answer["count"], answer["nodes"]) == (9, {"n1": 1, "n2": 4, "n3": 4})
    assert answer["limits"][0] == {"message": "Insufficient cpu", "nodes": 3}
    assert "What runs out first 3 nodes: Insufficient cpu n2: needs 900m CPU, 400m free" in (
        run("capacity", cluster, pod).words
    )
    assert run("capacity", cluster, pod, "--max", 5).out.startswith("At least 5 more")
    assert run("capacity", "there", cluster, *JSON).json["count"] == 2


def test_capacity_follows_a_workloads_own_rules(run):
    web = make_deployment("web", 1, cpu=1, topologySpreadConstraints=[spread("web")])
    assert run("capacity", ZONED, [web], *JSON).json["count"] == 9
    assert "name the pod or workload to copy" in run("capacity", ZONED, [web, make_pod("p")]).err


def test_long_names_fold_into_80_columns_unless_wide(run):
    nodes = [make_node(f"ip-10-120-130-14{i}.eu-central-1.compute.internal") for i in range(2)]
    objects = [*nodes, make_pod("kube-prometheus-stack-kube-state-metrics-0")]
    assert max(map(len, run("simulate", objects).out.splitlines())) <= 80
    assert "metrics-0  ip-10-120-130-14" in run("simulate", objects, "-o", "wide").out


def test_nodes_that_bound_pods_overfill_are_noted(run):
    result = run("simulate", [make_node("n1", cpu=1), make_pod("p", cpu=2, node="n1")], "-o", "json")
    assert result.json["notes"] == ["Nodes that pods with a nodeName already overfill: 1."]


def make_running_deployment(replicas, **fields):
    """One on each node, as a Deployment's."""
    pods = [make_pod(f"web-abc-{i}", node=f"n{i + 1}", **fields) for i in range(replicas)]
    return [
        set_owner(pod, "ReplicaSet", "web-abc", app="web", **{"pod-template-hash": "abc"}) for pod in pods
    ]


def add_revision_label_key(constraint):
    return [constraint | {"matchLabelKeys": ["pod-template-hash"]}]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({"affinity": away_from(pod_term("wbe"))}, {"affinity": away_from(pod_term("web"))}),
        (
            {"topologySpreadConstraints": add_revision_label_key(spread("wbe"))},
            {"topologySpreadConstraints": [spread("web")]},
        ),
        ({"volumes": [ephemeral("tmp", "s")]}, {"volumes": mounts("missing")}),
        ({}, {"schedulerName": "other"}),
        ({}, {"labels": {"tier": "gold"}}),
        ({}, {"resourceClaims": [{"name": "gpu", "resourceClaimName": "gpu"}]}),
    ],
)
def test_any_edit_that_scheduling_sees_replaces_a_workloads_pods(run, before, after):
    cluster = [*ZONED, *make_running_deployment(2, **before)]
    assert run("simulate", cluster, [make_deployment("web", 2, **before)], *JSON).nodes == {}
    assert len(run("simulate", cluster, [make_deployment("web", 2, **after)], *JSON).nodes) == 2


def test_a_workload_with_no_count_keeps_the_one_it_has(run):
    web = make_workload("Deployment", "web", pod={"cpu": 2})
    assert len(run("simulate", [*ZONED, *make_running_deployment(3)], [web], *JSON).nodes) == 3
    assert len(run("simulate", ZONED, [web], *JSON).nodes) == 1


def test_an_edited_dump_says_that_its_pods_were_kept(run):
    web = make_deployment("web", 2, cpu=100)
    web["metadata"]["resourceVersion"] = "1"
    assert "remove its resourceVersion" in run("simulate", [*ZONED, *make_running_deployment(2), web]).words


def test_a_drained_pod_leaves_its_ephemeral_volume_behind(run):
    pod = make_pod("p", node="n1", volumes=[ephemeral("tmp", "s")], metadata={"resourceVersion": "1"})
    claim = make_claim("p-tmp", "s", volume="old", metadata=owned_by(pod) | {"resourceVersion": "1"})
    storage = [make_class("s", DRIVER), make_volume("old", "s", node="n1"), claim]
    assert run("simulate", ZONED, [*storage, pod], "--drain-zone", "zone-a", *JSON).nodes == {"p": "n3"}


NAMESAKES = [
    make_deployment("db", 1, cpu=1),
    make_deployment("db", 1, cpu=2, namespace="prod"),
    make_workload("StatefulSet", "db", pod={"cpu": 4}),
    make_pod("db", cpu="500m"),
    make_workload("Deployment", "pinned", pod={"cpu": 1, "node": "n1"}),
]


@pytest.mark.parametrize(
    ("name", "count"),
    [("deployments/db", 12), ("prod/db", 6), ("sts db", 3), ("po/db", 24), ("db -n prod", 6), ("pinned", 4)],
)
def test_capacity_copies_what_was_named(run, name, count):
    assert run("capacity", *name.split(), ZONED, NAMESAKES, *JSON).json["count"] == count


def test_capacity_of_a_workload_that_is_elsewhere_or_has_only_pods(run):
    assert "try -n default" in run("capacity", "pinned", "-n", "prod", ZONED, NAMESAKES).err
    assert run("capacity", "deploy/web", ZONED, make_running_deployment(2, cpu=2), *JSON).json["count"] == 4
    saved = [
        manifest("apps/v1", "StatefulSet", "db", spec={}),
        set_owner(make_pod("db-0"), "StatefulSet", "db"),
    ]
    assert "has no template here" in run("capacity", "sts/db", ZONED, saved).err


def test_a_plugin_that_holds_every_pod_is_named(run, write):
    source = "from scheduler import *\nclass Hold(Plugin):\n    name = 'Hold'\n"
    plugin = write(source + "    def permit(self, pod, node, cluster): return Wait(5, 'not yet')\n", "p.py")
    config = write([HEADER | {"profiles": [{"plugins": {"permit": {"enabled": [{"name": "Hold"}]}}}]}])
    given = (ZONED, [make_pod("p", cpu=1)], "--plugin", plugin, "--config", config, *JSON)
    reason = "not yet: rejected due to timeout after waiting 5s at plugin Hold"
    assert reason in run("simulate", *given).json["pods"][0]["message"]
    assert reason in run("capacity", *given).json["message"]


def test_what_a_plugin_prints_stays_out_of_the_output(run, write):
    source = "from scheduler import *\nprint('loaded')\n"
    source += "@node_filter('Loud')\ndef loud(pod, node): print('asked')\n"
    config = write([HEADER | {"profiles": [{"plugins": {"filter": {"enabled": [{"name": "Loud"}]}}}]}])
    given = (ZONED, [make_pod("p", cpu=1)], "--plugin", write(source, "p.py"), "--config", config, *JSON)
    for command in (["simulate"], ["capacity"], ["explain", "p"]):
        result = run(*command, *given)
        assert "notes" in result.json
        assert set(result.err.split()) == {"loaded", "asked"}


def test_a_daemon_leaves_the_nodes_that_its_new_affinity_excludes(run):
    rule = {"key": "topology.kubernetes.io/zone", "operator": "In", "values": ["zone-b"]}
    required = {
        "requiredDuringSchedulingIgnoredDuringExecution": {
            "nodeSelectorTerms": [{"matchExpressions": [rule]}]
        }
    }
    narrowed = make_workload("DaemonSet", "agent", pod={"cpu": 3, "affinity": {"nodeAffinity": required}})
    effects = {
        "NoExecute": "not-ready unreachable",
        "NoSchedule": "disk-pressure memory-pressure pid-pressure unschedulable",
    }
    tolerations = [
        {"key": f"node.kubernetes.io/{key}", "operator": "Exists", "effect": effect}
        for effect, keys in effects.items()
        for key in keys.split()
    ]
    there = [
        set_owner(
            make_pod(f"agent-{i}", cpu=3, node=f"n{i}", tolerations=tolerations),
            "DaemonSet",
            "agent",
            app="agent",
        )
        for i in (1, 2, 3)
    ]
    result = run("simulate", ZONED, [*there, narrowed, make_deployment("web", 2, cpu=3)], *JSON)
    assert sorted(result.nodes.values()) == ["n1", "n2"]
    assert "keeps 1 of the 3 pods" in result.json["notes"][0]
