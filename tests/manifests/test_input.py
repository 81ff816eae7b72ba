"""Files as people have them, and what is said about those that are wrong."""

import io
import json
import sys

import pytest
import yaml

from scheduler.manifests.sources.files import MAX_BYTES, MAX_YAML_BYTES
from tests.support import make_deployment, make_node, make_pod
from tests.support.gangs import make_group, make_members

NODE = """\
apiVersion: v1
kind: Node
metadata: {name: n1}
status: {capacity: {cpu: 1, memory: 1Gi, pods: 10}}
"""
PODS = """\
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 3
  selector:
    matchLabels: &labels {app: web}
  template:
    metadata: {labels: *labels, creationTimestamp: null}
    spec:
      containers:
        - name: web
          env: [{name: PORT, value: 80}]
          resources:
            limits: {cpu: 0.5}
"""
BOTH = f"{NODE}---\n{PODS}"
OBJECTS = list(yaml.safe_load_all(BOTH))
LIST = {"apiVersion": "v1", "kind": "List", "items": OBJECTS}
STREAM = "\n".join(map(json.dumps, OBJECTS))
UNRELATED = "apiVersion: v1\nkind: Secret\nmetadata: {name: s}\n---\napiVersion: a.io/v1\nkind: Job\n"
FORMS = {
    "YAML": BOTH,
    "CRLF and a BOM": b"\xef\xbb\xbf" + BOTH.replace("\n", "\r\n").encode(),
    "UTF-16": BOTH.encode("utf-16"),
    "helm": f"---\n# Source: a.yaml\n---\n{UNRELATED}---\n{BOTH}---\n\n",
    "a YAML List": yaml.safe_dump(LIST),
    "a JSON List": json.dumps(LIST),
    "a JSON List in UTF-16": json.dumps(LIST).encode("utf-16"),
    "a large JSON List": json.dumps(LIST) + " " * 2**20,
    "a JSON stream": STREAM,
    "JSON as YAML documents": STREAM.replace("\n", "\n---\n"),
    "a NodeList": "apiVersion: v1\nkind: NodeList\nitems:\n- metadata: {name: n1}\n"
    f"  status: {{allocatable: {{cpu: 1000m, pods: 1e1}}}}\n---\n{PODS}",
    "a time of day": BOTH.replace("{name: web}", "{name: web, annotations: {sleeps-at: 22:30}}"),
    "a count with an exponent": BOTH.replace("replicas: 3", "replicas: 3e0"),
    "an object twice": f"{BOTH}---\n{NODE}",
}
ANSWER = {"web-0": "n1", "web-1": "n1", "web-2": None}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_answer(run, write, form):
    assert run("simulate", "-f", write(FORMS[form]), "-o", "json").nodes == ANSWER


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (
            BOTH.replace("replicas: 3", "replicas: 9\n  replicas: 3"),
            "{}: line 11: key 'replicas' appears twice",
        ),
        (
            STREAM.replace('"replicas"', '"replicas": 9, "replicas"'),
            "{}: the object from line 2: key 'replicas' appears twice",
        ),
        (
            BOTH.replace("replicas: 3", "replicas: 9") + f"---\n{PODS}",
            "Deployment default/web is defined twice in {}",
        ),
        (BOTH.replace("replicas: 3", "replicas: 3\n  " * 9), "; and 3 more."),
    ],
    ids=["YAML", "JSON", "object", "many"],
)
def test_the_last_of_two_wins_with_a_note(run, write, content, words):
    path = write(content)
    result = run("simulate", "-f", path, "-o", "json")
    assert result.nodes == ANSWER
    (note,) = result.json["notes"]
    assert words.format(path) in note


def test_a_key_that_overrides_a_merged_one_is_no_repeat(run, write):
    anchors = "x-a: {deep: {deeper: &a {<<: {k: 1}, k: 2}}}\nx-b: {<<: *a}\n"
    assert run("simulate", "-f", write(anchors + BOTH), "-o", "json").json["notes"] == []


def test_whole_numbers_may_have_a_point_even_where_no_schema_says_so(run):
    group = make_group("g", 2.0) | {"status": {"succeeded": 0.0}}
    result = run("simulate", [make_node("n1"), group, *make_members("g", 2)], "-o", "json")
    assert (result.code, result.json["notes"]) == (0, [])


def test_folders_and_standard_input(run, write, tmp_path, monkeypatch):
    (tmp_path / "inner").mkdir()
    write(NODE, "node.yml"), write("not a manifest", "README.md"), write(PODS, "inner/web.yaml")
    assert run("simulate", "-f", tmp_path, "-o", "json").nodes == {}
    assert run("simulate", "-f", tmp_path, "-R", "-o", "json").nodes == ANSWER
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(PODS.encode("utf-16"))))
    assert run("simulate", "-f", tmp_path, "-f", "-", "-o", "json").nodes == ANSWER


SPEC = "Deployment default/web: spec.template.spec"
POD_RANGE = "---\n{apiVersion: v1, kind: LimitRange, metadata: {name: l}, spec: {limits: [{type: Pod, %s}]}}"
BOMB = "a0: &a0 x\n" + "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i}, ' * 10}]\n" for i in range(12))


def make_manifest_with_spec(line):
    return BOTH.replace("      containers:", f"      {line}\n      containers:")


FAULTS = [
    (
        make_manifest_with_spec("nodeSelecter: {a: b}"),
        f"{SPEC}: unknown field 'nodeSelecter'; did you mean 'nodeSelector'?",
    ),
    (
        make_manifest_with_spec("affinity: {podAntiaffinity: {}}"),
        f"{SPEC}.affinity: unknown field 'podAntiaffinity'",
    ),
    (
        make_manifest_with_spec("tolerations: [{key: a, effect: NoSchedul}]"),
        f"{SPEC}.tolerations[0].effect: 'NoSchedul'",
    ),
    (
        make_manifest_with_spec("nodeSelector: {ssd: true}"),
        f"{SPEC}.nodeSelector.ssd: True must be a string; quote it",
    ),
    (
        make_manifest_with_spec("nodeSelector: {disk: 'ssd '}"),
        f"{SPEC}.nodeSelector: 'ssd ' is not a label value",
    ),
    (BOTH.replace("{name: web}", "{name: a/b}"), "Deployment: metadata.name: 'a/b' is not a name"),
    (
        make_manifest_with_spec("priorityClassName: gold"),
        f"{SPEC}.priorityClassName: no PriorityClass is named 'gold'",
    ),
    (
        make_manifest_with_spec("runtimeClassName: kata"),
        f"{SPEC}.runtimeClassName: no RuntimeClass is named 'kata'",
    ),
    (
        make_manifest_with_spec("topologySpreadConstraints: [{maxSkew: 1}]"),
        "Constraints[0]: needs the field topologyKey",
    ),
    (
        BOTH.replace("Deployment", "StatefulSet").replace("replicas: 3", "volumeClaimTemplates: [{}]"),
        "spec.volumeClaimTemplates[0]: needs the field metadata.name",
    ),
    (BOTH.replace("limits:", "limit:"), f"{SPEC}.containers[0].resources: unknown field 'limit'"),
    (BOTH.replace("cpu: 0.5", "cpus: 1"), "resources.limits: unknown resource 'cpus'; did you mean 'cpu'?"),
    (BOTH.replace("cpu: 0.5", "memory: 1GB"), "resources.limits.memory: '1GB' is not a quantity"),
    (BOTH.replace("cpu: 0.5", "nvidia.com/gpu: 0.5"), "limits.nvidia.com/gpu: 0.5 must be a whole number"),
    (
        make_manifest_with_spec("securityContext: {nodeSelector: {a: b}}"),
        "securityContext: unknown field 'nodeSelector'",
    ),
    (BOTH.replace("value: 80", "resources: {}"), "env: unknown field 'resources'; is it indented too far?"),
    (
        make_manifest_with_spec("resources: {requests: {cpu: 100m}}"),
        "cpu: 100m is below the 500m that the containers request",
    ),
    (BOTH + POD_RANGE % "max: {cpu: 400m}", "cpu limit of 500m is above the maximum of 400m in LimitRange l"),
    (BOTH + POD_RANGE % "min: {cpu: 1}", "cpu request of 500m is below the minimum of 1 in LimitRange l"),
    (
        make_manifest_with_spec(
            "volumes: [{ephemeral: {volumeClaimTemplate: {spec: {resources: {requests: {storag: 1}}}}}}]"
        ),
        "unknown resource 'storag'; did you mean 'storage'?",
    ),
    (BOTH.replace("cpu: 0.5", "cpu: -1"), "resources.limits.cpu: must not be negative"),
    (BOTH.replace("0.5}", "1}\n            requests: {cpu: 2}"), "requests.cpu: 2 is above the limit of 1"),
    (BOTH.replace("replicas: 3", "replicas: 2000000000"), "spec.replicas: makes 2,000,000,000 pods in all"),
    (BOTH.replace("replicas: 3", "replicas: -1"), "web: spec.replicas: must be from 0"),
    (BOTH.replace("*labels", "{app: other}"), "spec.selector: does not match"),
    (BOTH.replace("Deployment", "Deploymnet"), "document 2: kind: 'Deploymnet' is unknown; did you mean"),
    (BOTH.replace("kind: Node", "kind: \uff2eode"), "document 1: kind: '\uff2eode' has a stray character"),
    (BOTH.replace("apiVersion: v1", "apiVersion: 'v1 '"), "apiVersion: 'v1 ' has a stray character"),
    (BOTH.replace("kind: Node", "kind: Host"), "document 1: kind: 'Host' is unknown"),
    (BOTH.replace("apps/v1", "extensions/v1beta1"), "a Deployment needs apps/v1"),
    (BOTH.replace("{name: web}", "{}"), "document 2: Deployment: needs the field metadata.name"),
    (BOTH.replace("status:", "spec: {taint: []}\nstatus:"), "Node n1: spec: unknown field 'taint'"),
    (BOTH + POD_RANGE % "max: {memory: 1Gi}", "pod's memory limit must be set, to meet the maximum of 1Gi"),
    (
        BOTH.replace("0.5}", "1}\n            requests: {cpu: 0.4}")
        + POD_RANGE % "maxLimitRequestRatio: {cpu: 2}",
        "cpu limit of 1 and request of 400m break the maxLimitRequestRatio of 2 in LimitRange l",
    ),
    (f"\n{STREAM}\n==== a log ====\n", ": line 4: not valid JSON: Expecting value"),
    (f"{STREAM[:-1]}\n{STREAM}", ": line 3: not valid JSON, in the object from line 2"),
    (f'{STREAM}\n{{"a": "\\ud800"}}', ": the object from line 3: "),
    (f"{BOTH}---\njust words", "document 3: is not a Kubernetes object"),
    (f"{BOTH}\tx", "line 21: not valid YAML"),
    (BOTH.replace("  replicas", "\treplicas"), "; line 10 has a tab for indentation"),
    (BOTH.replace("apiVersion: v1", "apiVersion:\xa0v1"), "; line 1 has a no-break space"),
    (f"```yaml\n{BOTH}```", "; line 1 has a Markdown fence"),
    (f"// saved today\n{json.dumps(LIST)}", "; line 1 has a // comment"),
    (json.dumps(OBJECTS), "but a list; make it the items of a kind: List"),
    (BOMB, "aliases expand to more than"),
    (b"\xff\x00\x80binary", "is not UTF-8"),
    ("", "there is no node, pod or workload in it"),
]


@pytest.mark.parametrize(("content", "words"), FAULTS, ids=[words[-40:] for _, words in FAULTS])
def test_a_fault_is_named_with_its_file_object_and_field(run, write, content, words):
    path = write(content)
    code, out, err = run("simulate", "-f", path)
    assert (code, out) == (2, "")
    assert err.startswith(f"berth simulate: {path}: ")
    assert words in err


@pytest.mark.parametrize(("name", "limit"), [("big.json", MAX_BYTES), ("big.yaml", MAX_YAML_BYTES)])
def test_a_file_past_the_limit_is_refused_unread(run, tmp_path, name, limit):
    with (tmp_path / name).open("wb") as sparse:
        sparse.truncate(limit + 1)
    assert f"larger than the limit of {limit >> 20:,} MiB" in run("simulate", "-f", tmp_path / name).err


def test_no_value_of_a_wrong_type_gives_a_traceback(run, write):
    def places(value):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            if isinstance(value[key], dict | list):
                yield from places(value[key])

    objects = json.loads(json.dumps(OBJECTS))
    for parent, key in places(objects):
        good = parent[key]
        for parent[key] in (None, [None], {True: 1}, "\x1b", 1.5):
            code, out, err = run("simulate", objects)
            assert code in (0, 1, 2)
            assert "\x1b" not in out + err
        parent[key] = good


def test_a_newer_servers_field_passes_but_an_edit_is_still_checked(run, write):
    pod = make_pod("p", metadata={"resourceVersion": "7"}, quantumTunnel=True)
    assert run("simulate", [make_node("n1"), pod]).code == 0
    pod["spec"]["toleration"] = []
    large = json.dumps(LIST | {"items": [make_node("n1"), pod]}) + " " * 2**20
    assert "did you mean 'tolerations'" in run("simulate", "-f", write(large)).err


def test_pods_copied_with_their_uid_both_count(run):
    pods = [make_pod(name, cpu=3, metadata={"uid": "same"}) for name in "ab"]
    assert run("simulate", [make_node("n1"), *pods], "-o", "json").nodes == {"a": "n1", "b": None}


def test_with_no_nodes_and_no_cluster_both_are_said(run):
    code, _, err = run("simulate", [make_deployment("web", 1)])
    assert code == 2
    assert "the files hold no Node, and Berth cannot read the cluster: kubeconfig" in err


def test_a_configuration_among_the_manifests_is_not_ignored_in_silence(run):
    config = {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration"}
    assert "KubeSchedulerConfiguration (pass it with --config)" in run("simulate", [*OBJECTS, config]).words


@pytest.mark.parametrize(("stream", "code"), [("stdin", 2), ("stdout", 0), ("stderr", 0)])
def test_a_closed_stream_leaves_the_exit_code_true(run, write, monkeypatch, stream, code):
    with monkeypatch.context() as patch:
        patch.setattr(sys, stream, None)
        assert run("simulate", "-f", "-" if stream == "stdin" else write(NODE)).code == code
        getattr(sys, stream).close()
