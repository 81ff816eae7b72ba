"""Seeded manifests that lean on the API server's defaulting."""

from tests.support import make_node
from tests.support.engine import HOSTNAME, ZONE, away_from, manifest, near, pod_term, spread

_APPS = ("web", "db", "cache")


def generate_admission_objects(rng):
    def cluster_wide(version, kind, name, **parts):
        return manifest(version, kind, name, namespace=None, **parts)

    taints = ("team=ml:NoSchedule", "node.kubernetes.io/unreachable:NoExecute", "spot:PreferNoSchedule")
    nodes = [
        make_node(
            f"n{i}",
            cpu=rng.randint(2, 6),
            memory=f"{rng.randint(3, 9)}Gi",
            zone=f"zone-{i % 3}",
            labels={"sandbox": "yes"} if i % 2 else {},
            taints=taints[i : i + 1],
        )
        for i in range(6)
    ]
    never = {"preemptionPolicy": "Never"}
    runtime = {
        "handler": "kata",
        "overhead": {"podFixed": {"cpu": "250m", "memory": "300Mi"}},
        "scheduling": {
            "nodeSelector": {"sandbox": "yes"},
            "tolerations": [{"key": "spot", "operator": "Exists"}],
        },
    }
    limits = {
        "type": "Container",
        "max": {"memory": "2Gi"},
        "default": {"cpu": 2},
        "defaultRequest": {"cpu": 0.3},
    }
    return [
        *nodes,
        cluster_wide("v1", "Namespace", "limited"),
        manifest("v1", "LimitRange", "limits", namespace="limited", spec={"limits": [limits]}),
        cluster_wide("scheduling.k8s.io/v1", "PriorityClass", "usual", value=10, globalDefault=True, **never),
        cluster_wide("scheduling.k8s.io/v1", "PriorityClass", "gold", value=1000, **never),
        cluster_wide("node.k8s.io/v1", "RuntimeClass", "kata", **runtime),
    ]


def generate_pod(rng, name):
    def container(name, **fields):
        amounts = {"cpu": rng.choice([0.1, 0.5, 1, "750m"]), "memory": rng.choice(["256Mi", "1Gi", 5e8])}
        parts = rng.sample(["requests", "limits"], rng.randint(0, 2))
        resources = {part: dict(rng.sample(sorted(amounts.items()), rng.randint(1, 2))) for part in parts}
        return {"name": name, "image": "pause:3.10", "resources": resources, **fields}

    app, namespace = rng.choice(_APPS), rng.choice(["default", "limited"])
    keys = {rng.choice(["matchLabelKeys", "mismatchLabelKeys"]): ["track"]}
    by_name = {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "limited"}}}
    options = [
        {"priorityClassName": "gold"},
        {"runtimeClassName": "kata"},
        {"hostNetwork": True},
        {"initContainers": [container("init", **rng.choice([{}, {"restartPolicy": "Always"}]))]},
        {"tolerations": [{"key": "team", "value": "ml"}]},
        {"affinity": away_from(pod_term(app, rng.choice([ZONE, HOSTNAME]), **keys))},
        {"affinity": near(pod_term(rng.choice(_APPS), ZONE, **by_name))},
        {"topologySpreadConstraints": [spread(app, matchLabelKeys=["track"])]},
        {"resources": {"limits": {"cpu": 4, "memory": "4Gi"}}} if namespace == "default" else {},
    ]
    spec = {"schedulerName": "berth", "containers": [container("main", ports=[{"containerPort": 8080}])]}
    for option in rng.sample(options, rng.randint(0, 4)):
        spec |= option
    labels = {"app": app, "track": rng.choice(["stable", "canary"])}
    return manifest("v1", "Pod", name, namespace=namespace, labels=labels, spec=spec)
