"""`explain` and `status` get the same reason code for a pod, from PendingClassifier."""

import json

import pytest

from scheduler.config.registry import Registry
from scheduler.explain.causes.classifier import PendingClassifier
from scheduler.explain.causes.codes import URGENCY, CauseCode
from scheduler.explain.pod import explain_existing_pod
from scheduler.manifests.cluster_snapshot import ClusterSnapshot
from scheduler.manifests.profiles import load_profiles_from_snapshot
from scheduler.manifests.sources.files import ManifestReader
from scheduler.simulation.controllers.workloads import expand_workloads
from scheduler.simulation.driver import Simulation
from tests.support import make_node, make_pod
from tests.support.devices import from_template, gpus, make_claim_template, make_device_class, make_slice
from tests.support.gangs import make_group, make_members
from tests.support.quotas import SHARING, make_quota
from tests.support.schedulers import make_lease, make_read_record, make_release, mark_stored

GATES = [{"name": "example.com/hold"}]
# By case: the expected code of the pod default/g-0, and the objects besides one node with 4 CPUs.
CASES = {
    "fits": (CauseCode.FITS, [make_pod("g-0", cpu=1)]),
    "too large": (CauseCode.NO_FEASIBLE_NODE, [make_pod("g-0", cpu=5)]),
    "full node": (CauseCode.NO_CAPACITY, [make_pod("g-0", cpu=2), make_pod("bound", cpu=3, node="n")]),
    "scheduling gate": (CauseCode.GATED, [make_pod("g-0", schedulingGates=GATES)]),
    "unknown scheduler": (CauseCode.NO_SCHEDULER, [make_pod("g-0", schedulerName="bert")]),
    "over max": (
        CauseCode.OVER_QUOTA,
        [make_quota("default", {"cpu": 1}, {"cpu": 1}), make_pod("g-0", cpu=2)],
    ),
    "gang fits": (CauseCode.FITS, [make_group("g", 2), *make_members("g", 2)]),
    "gang fits in part": (CauseCode.NO_CAPACITY, [make_group("g", 2), *make_members("g", 2, cpu=3)]),
    "missing member": (CauseCode.GANG_INCOMPLETE, [make_group("g", 3), *make_members("g", 2)]),
    "missing PodGroup": (CauseCode.GANG_INCOMPLETE, [make_group("other", 1), *make_members("g", 2)]),
    "gated member": (
        CauseCode.GANG_INCOMPLETE,
        [make_group("g", 2), *make_members("g", 1), *make_members("g", 1, start=1, schedulingGates=GATES)],
    ),
    "claim not created": (
        CauseCode.GATED,
        [
            make_device_class(),
            make_slice("n", gpus(1)),
            make_claim_template("gpu"),
            make_pod("g-0", resourceClaims=from_template("gpu")),
        ],
    ),
}


def make_classifier(objects):
    schedulers = [make_read_record(), make_release("berth", profile=SHARING), make_lease("ops/berth-berth")]
    items = [*schedulers, *map(mark_stored, [make_node("n", cpu=4), *objects])]
    reader = ManifestReader()
    reader.parse_data(json.dumps({"apiVersion": "v1", "kind": "List", "items": items}).encode(), "test")
    snapshot = ClusterSnapshot(reader.manifests)
    profiles = load_profiles_from_snapshot(snapshot, lambda pool: Registry(), None)
    expand_workloads(snapshot)
    return PendingClassifier(snapshot, Simulation(snapshot, profiles))


@pytest.mark.parametrize("case", CASES)
def test_explain_and_status_get_the_same_code(case):
    expected_code, objects = CASES[case]
    classifier = make_classifier(objects)
    pod = classifier.snapshot.pods["default/g-0"]
    causes = {
        each.uid: cause for each, cause in classifier.classify_pods(classifier.snapshot.list_pending_pods())
    }
    assert causes[pod.uid].code is expected_code
    assert explain_existing_pod(classifier, pod).cause.code is expected_code


def test_every_code_has_an_urgency():
    assert set(URGENCY) == set(CauseCode)
