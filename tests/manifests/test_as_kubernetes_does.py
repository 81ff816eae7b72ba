"""Files that are odd but legal. The real kubectl, API server, controllers and kube-scheduler judge them."""

import json
import subprocess

import pytest
import yaml

from scheduler.config.errors import ConfigError
from scheduler.manifests.cluster_snapshot import ClusterSnapshot
from scheduler.manifests.sources.files import ManifestReader
from scheduler.model.pod import parse_pod
from scheduler.sandbox.control_plane import ControlPlane
from scheduler.sandbox.errors import ApiError
from tests.support import make_deployment, make_node, make_pod, wait_for, wait_logged
from tests.support.commands import JSON
from tests.support.configs import write_config
from tests.support.engine import HEADER, manifest, named, with_args

GPU = "nvidia.com/gpu"
POD = "apiVersion: v1\nkind: Pod\nspec: {containers: [{name: c, image: i}]}\nmetadata:\n  name: %s\n"


def load_snapshot(path, **options):
    reader = ManifestReader()
    reader.read_paths([path])
    return ClusterSnapshot(reader.manifests, **options)


def test_repeated_keys_and_merges_are_read_as_kubectl_reads_them(cluster, write):
    anchor = "  annotations: &base {a: merged, b: merged}\n"
    texts = [
        POD % "value" + "  labels: {a: first, a: last}",
        POD % "mapping" + "  labels: {a: first}\n  labels: {b: last}",
        POD % "merge-first" + anchor + "  labels: {<<: *base, a: own}",
        POD % "merge-last" + anchor + "  labels: {a: own, c: own, <<: *base, b: own}",
        POD % "two-merges" + anchor + "  labels: {<<: *base, <<: {a: second}}",
        POD % "merge-list" + anchor + "  labels: {<<: [*base, {a: second, c: second}]}",
    ]
    as_json = json.dumps(yaml.safe_load(POD % "json"))[:-2] + ', "labels": {"a": "first", "a": "last"}}}'
    paths = [write("\n---\n".join(texts)), write(as_json)]
    cluster.kubectl("apply", *(f"--filename={path}" for path in paths))
    expected = {pod["metadata"]["name"]: pod["metadata"]["labels"] for pod in cluster.api.list("Pod")}
    assert len(expected) == 7
    assert {
        pod.name: dict(pod.labels) for path in paths for pod in load_snapshot(path).pods.values()
    } == expected


@pytest.mark.usefixtures("controller_manager")
def test_odd_workloads_get_the_pods_that_their_controllers_make(cluster, run, write):
    # The garbage collector would delete the dependants of an owner that does not exist.
    (holder,) = cluster.create(manifest("v1", "ConfigMap", "holder"))
    owner = {"apiVersion": "v1", "kind": "ConfigMap", "name": "holder", "uid": holder["metadata"]["uid"]}
    paused, replica_set = make_deployment("paused", 2), make_deployment("owned", 2) | {"kind": "ReplicaSet"}
    paused["spec"]["paused"] = True
    template = make_deployment("job", 1, restartPolicy="Never")["spec"]["template"]
    job = manifest("batch/v1", "Job", "job", spec={"template": template})
    for each in (replica_set, job):
        each["metadata"]["ownerReferences"] = [owner | {"controller": True}]
    path = write([paused, replica_set, job, make_deployment("twice", 1), make_deployment("twice", 3)])

    def apps():
        return sorted(pod["metadata"]["labels"]["app"] for pod in cluster.api.list("Pod"))

    cluster.create(make_node("n1"))
    offline = run("simulate", [make_node("n1")], "-f", path, *JSON)
    expected = sorted(name.partition("-")[0] for name in offline.nodes)
    assert expected == ["job", "owned", "owned", "twice", "twice", "twice"]
    cluster.kubectl("apply", "-f", path)
    wait_for(lambda: cluster.api.get("apps/v1/Deployment", "paused")["status"], "the controller's look")
    wait_for(lambda: apps() == expected, f"pods of {expected}")

    # Paused with pods, it scales and does not roll out.
    before = {pod["metadata"]["name"] for pod in cluster.api.list("Pod")}
    edit = make_deployment("twice", 4, cpu=1)
    edit["spec"]["paused"] = True
    live = run("simulate", [edit], "--kubeconfig", cluster.plane.kubeconfig, *JSON)
    assert "Deployment default/twice is paused, so it scales, but replaces no pods." in live.words
    assert live.nodes.keys() - before == {"twice-0"}
    assert before < live.nodes.keys()
    cluster.kubectl("apply", "-f", write([edit]))
    wait_for(lambda: apps() == [*expected, "twice"], "one more pod")
    assert before < {pod["metadata"]["name"] for pod in cluster.api.list("Pod")}


def make_sized_container(name, request=None, limit=None, **fields):
    amounts = {"requests": request, "limits": limit}
    resources = {part: {"cpu": amount} for part, amount in amounts.items() if amount is not None}
    return {"name": name, "image": "i", "resources": resources, **fields}


SIZES = [(None, None), ("0", "1"), ("1", None), ("1", "1"), ("1", "1100m"), ("500m", "1"), ("400m", "3")]
SPECS = [
    *({"containers": [make_sized_container("a", *size)]} for size in SIZES),
    *(
        {"containers": [make_sized_container("a", "1", "1"), make_sized_container("b", *size)]}
        for size in SIZES
    ),
    *(
        {
            "containers": [make_sized_container("a", "1", "1")],
            "initContainers": [make_sized_container("b", *size)],
        }
        for size in SIZES
    ),
    {
        "containers": [make_sized_container("a", "1", "1")],
        "initContainers": [make_sized_container("b", "1", "2", restartPolicy="Always")],
    },
    {"containers": [make_sized_container("a")], "resources": {"limits": {"cpu": "2"}}},
    {
        "containers": [make_sized_container("a", "1", "1")],
        "resources": {"requests": {"cpu": "1"}, "limits": {"cpu": "3"}},
    },
    {"containers": [make_sized_container("a", "2", "2")], "runtimeClassName": "heavy"},
]
RANGES = [
    *(
        {"type": kind, bound: {"cpu": amount}}
        for kind in ("Container", "Pod")
        for bound, amount in (("min", "1"), ("max", "2"), ("maxLimitRequestRatio", "2"))
    ),
    {"type": "Container", "maxLimitRequestRatio": {"cpu": "1100m"}, "default": {"cpu": "1"}},
    {"type": "Pod", "max": {"ephemeral-storage": "1Gi"}},
    {"type": "PersistentVolumeClaim", "min": {"storage": "1Gi"}, "max": {"storage": "2Gi"}},
]


def test_limit_ranges_refuse_what_the_api_server_refuses(cluster, write):
    runtime = manifest("node.k8s.io/v1", "RuntimeClass", "heavy", namespace=None, handler="h")
    runtime["overhead"] = {"podFixed": {"cpu": "1"}}
    cluster.create(runtime)
    real, ours = {}, {}
    for number, item in enumerate(RANGES):
        # The server caches each namespace's ranges.
        namespace = f"range-{number}"
        limits = manifest("v1", "LimitRange", "l", namespace=namespace, spec={"limits": [item]})
        cluster.create(manifest("v1", "Namespace", namespace, namespace=None), limits)
        objects = [make_pod(f"p{i}", namespace=namespace, **spec) for i, spec in enumerate(SPECS)]
        if item["type"] == "PersistentVolumeClaim":
            objects = [
                manifest("v1", item["type"], f"c{size}", namespace=namespace, spec=spec)
                for size in (1023, 1024, 2048, 2049)
                for spec in [
                    {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": f"{size}Mi"}}}
                ]
            ]
        for obj in objects:
            case = (str(item), obj["metadata"]["name"])
            try:
                real[case] = bool(cluster.api.create(obj))
            except ApiError:
                real[case] = False
            try:
                ours[case] = bool(load_snapshot(write([runtime, limits, obj])))
            except ConfigError:
                ours[case] = False
        cluster.api.delete("LimitRange", "l", namespace)
    assert ours == real
    assert 50 < sum(real.values()) < len(real) - 50


@pytest.mark.control_plane
def test_extended_resources_are_tolerated_as_by_the_admission_plugin(write):
    init = {"name": "init", "image": "i", "resources": {"limits": {"example.com/fpga": "0"}}}
    pods = [
        make_pod("plain", cpu=1, requests={"hugepages-2Mi": "2Mi"}),
        make_pod("gpu", requests={GPU: 1}, initContainers=[init]),
        make_pod("own", requests={GPU: 1}, tolerations=[{"key": GPU, "value": "present"}]),
    ]
    with ControlPlane(api_server_flags=["--enable-admission-plugins=ExtendedResourceToleration"]) as plane:
        stored = [parse_pod(plane.api.create(pod)) for pod in pods]
    ours = load_snapshot(write(pods), tolerate_extended=True).pods.values()
    assert [set(pod.tolerations) for pod in ours] == [set(pod.tolerations) for pod in stored]
    assert [len(pod.tolerations) for pod in stored] == [2, 4, 4]


def test_kube_scheduler_and_berth_load_the_same_profiles(cluster, run, write, tmp_path):
    absent = ("NodeResourcesLeastAllocated", "NodeResourcesAllocatable", "nodeports")
    profiles = [
        *({"schedulerName": name} for name in ("BinPacker", "my_own", "example.com/a", "My Own", "")),
        {"plugins": {"score": {"disabled": named(*absent)}, "multiPoint": {"disabled": named(*absent)}}},
        with_args(**{name: {"any": 1} for name in (*absent, "CapacityScheduling")}),
        {"pluginConfig": named("Peaks", "Peaks")},
        *({"plugins": {"multiPoint": {"enabled": named(name)}}} for name in absent),
    ]
    connection = {"clientConnection": {"kubeconfig": str(cluster.plane.kubeconfig)}}
    paths = [write([HEADER | connection | {"profiles": [profile]}]) for profile in profiles]
    paths.append(write(yaml.safe_dump(HEADER | connection) + "parallelism: 1\nparallelism: 2\n"))
    command = [
        cluster.plane.program("kube-scheduler"),
        "--secure-port=0",
        f"--write-config-to={tmp_path / 'out'}",
    ]
    loads = [
        not subprocess.run([*command, "--config", path], capture_output=True).returncode for path in paths
    ]
    assert [run("validate", path).code == 0 for path in paths] == loads
    assert loads.count(True) == 6


def test_a_name_in_capitals_gets_a_lease_and_events(cluster, start_berth, tmp_path):
    config = write_config(tmp_path, profiles=[{"schedulerName": "BinPacker"} | with_args(Peaks={})])
    berth = start_berth(*config, "--leader-elect=true")
    cluster.create(make_node("n1"), make_pod("p", schedulerName="BinPacker"))
    assert cluster.wait_bound("p") == "n1"
    assert wait_for(lambda: cluster.events("p"))[0]["reportingController"] == "BinPacker"
    wait_logged(berth, "profiles[0].pluginConfig[0] has no effect: Peaks is a Go plugin")
