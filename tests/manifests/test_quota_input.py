"""ElasticQuotas in files, in snapshots and in a real cluster."""

import pytest

from tests.support import make_node, wait_for
from tests.support.commands import JSON
from tests.support.engine import GPU
from tests.support.fake_lists import serving
from tests.support.quota_cluster import make_configuration, make_full_cluster, mark_all_stored
from tests.support.quotas import CRD
from tests.support.team_cluster import job, nodes, quota

API = "/apis/scheduling.x-k8s.io/v1alpha1"
QUOTAS = f"{API}/elasticquotas"


def make_quota_with_spec(**spec):
    return quota("a", None) | {"spec": spec}


def make_annotated_quota(annotations):
    return quota("a", 1) | {"metadata": {"name": "quota", "namespace": "a", "annotations": annotations}}


SLIPS = [
    (make_quota_with_spec(mni={}), "spec: unknown field 'mni'"),
    (make_quota_with_spec(min=[1]), "spec.min: must be a mapping"),
    (make_quota_with_spec(min={"memory": "8GB"}), "spec.min.memory: '8GB' is not a quantity"),
    (make_quota_with_spec(max={"cpu": -1}), "spec.max.cpu: must not be negative"),
    (make_quota_with_spec(max={"cpu": None}), "spec.max.cpu: needs an amount"),
    (make_quota_with_spec(max={"cpus": 1}), "spec.max: unknown resource 'cpus'; did you mean 'cpu'?"),
    (make_quota_with_spec(max={GPU: 0.5}), f"spec.max.{GPU}: 0.5 must be a whole number"),
    (
        make_annotated_quota({"berth.dev/weight": 2}),
        "metadata.annotations.berth.dev/weight: 2 must be a string",
    ),
    (make_annotated_quota({"berth.dev/wieght": "2"}), "metadata.annotations: unknown key 'berth.dev/wieght'"),
]
PROBLEMS = [
    (quota("a", 5, 4), f"spec.min has 5 {GPU}, above the 4 of spec.max"),
    (quota("a", 1, weight=0), "annotation berth.dev/weight is '0', not a number from"),
    (make_quota_with_spec(max={"requests.cpu": 1}), "spec.max names 'requests.cpu', which is ignored"),
]


@pytest.mark.parametrize(("manifest", "words"), SLIPS + PROBLEMS)
def test_a_fault_is_named_with_its_file_object_and_field(run, write, manifest, words):
    path = write([manifest])
    code, _, err = run("validate", path)
    assert code == 2
    assert err.startswith(f"berth validate: {path}: ElasticQuota a/quota: {words}")
    assert run("simulate", nodes(1), "-f", path).code == (2 if (manifest, words) in SLIPS else 0)


def test_a_namespace_has_one_quota_across_files(run, write):
    first, second = write([quota("a", 1, 2, weight=0.5), quota("b", 1)]), write([quota("a", 1, name="more")])
    code, out, err = run("validate", first, second)
    assert (code, out.count(": ok")) == (2, 2)
    assert (
        f"{second}: ElasticQuota a/more: metadata.namespace: it also has ElasticQuota quota, in {first}"
        in err
    )


def test_one_teams_odd_quota_does_not_spoil_a_snapshot(run, write):
    cluster = mark_all_stored(*nodes(1), make_quota_with_spec(max={GPU: "-1"}), job("a0"))
    (pod,) = run("simulate", cluster, "--config", write(make_configuration()), *JSON).json["pods"]
    assert f"has a max of 0 {GPU}" in pod["message"]


@pytest.mark.parametrize(
    ("lists", "is_unknown"),
    [({}, False), ({QUOTAS: 403}, False), ({QUOTAS: 403, API: 403}, True), ({QUOTAS: 500}, True)],
    ids=["absent", "absent and forbidden", "forbidden", "broken"],
)
def test_without_the_quotas(run, write, lists, is_unknown):
    with serving({"/api/v1/nodes": [make_node("n")], "/api/v1/pods": [job("a0", 0)], **lists}) as config:
        snapshot = run("snapshot", "--kubeconfig", write([config]))
    assert ("elasticquotas" in snapshot.err, "elasticquotas" in snapshot.out) == (is_unknown, is_unknown)
    saved = "-f", write(snapshot.out)
    assert run("simulate", *saved, *JSON).json["notes"] == []
    heeding = run("simulate", *saved, "--config", write(make_configuration()))
    assert (heeding.code, "elasticquotas could not be listed" in heeding.words) == (0, is_unknown)


def test_offline_and_live_agree_on_a_reclaim(cluster, start_berth, run, write, request):
    cluster.kubectl("apply", "-f", str(CRD))
    request.addfinalizer(lambda: cluster.kubectl("delete", "-f", str(CRD)))
    cluster.plane.wait_for_crds()
    cluster.create(*({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}} for name in "ab"))
    cluster.create(
        *make_full_cluster(terminationGracePeriodSeconds=0), quota("a", 6, weight=3), quota("b", 0, 1)
    )
    cluster.create(job("b0", 2))
    config = "--config", write(make_configuration())
    live = "--kubeconfig", cluster.plane.kubeconfig
    snapshot = run("snapshot", *live).out
    assert "creationTimestamp" in next(line for line in snapshot.splitlines() if "ElasticQuota" in line)
    saved = "-f", write(snapshot)
    change = write([quota("b", 2, 2)])
    start_berth(*config)

    message = cluster.wait_pending("b0", "b")
    foretold = []
    for source in (live, saved):
        assert run("explain", "b/b0", *source, *config, *JSON).json["message"] == message
        output = run("simulate", *source, "-f", change, *config, *JSON).json
        assert (output["teams"][0]["weight"], output["teams"][1]["replaced"]["max"]) == (3, {GPU: 1})
        foretold.append({pod["name"] for pod in output["evicted"] if pod["reclaimed"]})

    cluster.kubectl("apply", "-f", change)
    wait_for(lambda: cluster.node_of("b0", "b"), "the pod to reclaim its room")
    gone = {f"a{i}" for i in range(8)} - {pod["metadata"]["name"] for pod in cluster.api.list("Pod", "a")}
    assert foretold == [gone, gone]
    assert len(gone) == 2
