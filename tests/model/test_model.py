"""Quantities, selectors and what a pod requests."""

import math
import random
from fractions import Fraction

import pytest

from scheduler.model.quantity import TOO_MUCH, format_amount, parse_amount
from tests.engine import reference
from tests.support import make_container, make_node, make_pod
from tests.support.engine import GPU, EngineHarness, expression, manifest, node_terms, pod_term
from tests.support.in_process import parse_object


def requests(**pod):
    return dict(parse_object(make_pod("p", **pod)).requests)


@pytest.mark.parametrize(
    ("resource", "quantity", "amount"),
    [
        ("cpu", "1", 1000),
        ("cpu", "250m", 250),
        ("cpu", "0.1", 100),
        ("cpu", 0.1, 100),
        ("cpu", 2, 2000),
        ("cpu", ".5", 500),
        ("cpu", "+5.", 5000),
        ("cpu", "1001u", 2),
        ("cpu", "1n", 1),
        ("cpu", 1e-7, 1),
        ("cpu", "1e-999999999999999", 1),
        ("cpu", "0e999999999999999", 0),
        ("cpu", "-1", 0),
        pytest.param("cpu", "1." + "0" * 9000 + "1", 1001, id="a digit far out"),
        pytest.param("cpu", "0" * 9000 + "3", 3000, id="leading zeros"),
        ("memory", "1.5Gi", 1_610_612_736),
        ("memory", "1500m", 2),
        ("memory", "129e6", 129_000_000),
        ("memory", "1E3", 1000),
        ("memory", "1E", 10**18),
        ("memory", "1Ei", 2**60),
        ("memory", "9007199254740993", 2**53 + 1),
        ("memory", "50E", TOO_MUCH),
        ("memory", "16Ei", TOO_MUCH),
        ("cpu", "10P", TOO_MUCH),
        ("memory", "1e999999999999999", TOO_MUCH),
        pytest.param("memory", "9" * 9000, TOO_MUCH, id="many digits"),
    ],
)
def test_quantity(resource, quantity, amount):
    assert parse_amount(resource, quantity) == amount


@pytest.mark.parametrize(
    "text",
    ["", ".", "Gi", "1K", "1ki", "1GB", "1 Gi", "1,5", "1_0", "1e", "1e1.5", "1e3Mi", "--1", "0x1", "٣"],
)
def test_a_malformed_quantity_is_named(text):
    with pytest.raises(ValueError, match=f"'{text}' is not a quantity"):
        parse_amount("cpu", text)


def test_quantities_equal_exact_fractions():
    rng = random.Random(1)
    for _ in range(3000):
        number = f"{rng.randrange(10 ** rng.randint(0, 20))}.{rng.randrange(10**12):0{rng.randint(12, 18)}}"
        suffix = rng.choice([*reference.SUFFIXES, f"e{rng.randint(-30, 30)}"])
        exact = (
            Fraction(number + suffix) if suffix[:1] == "e" else Fraction(number) * reference.SUFFIXES[suffix]
        )
        assert parse_amount("cpu", number + suffix) == min(math.ceil(exact * 1000), TOO_MUCH)
        assert parse_amount("memory", number + suffix) == min(math.ceil(exact), TOO_MUCH)


@pytest.mark.parametrize(
    ("resource", "text"),
    [("cpu", "0"), ("cpu", "250m"), ("cpu", "1.5"), ("cpu", "10"), ("memory", "1.5Gi"), (GPU, "2048")],
)
def test_amounts_print_as_people_write_them(resource, text):
    assert format_amount(resource, parse_amount(resource, text)) == text


def main(cpu):
    return make_container("main", cpu=cpu)


def init(cpu):
    return make_container("init", cpu=cpu)


def sidecar(cpu):
    return make_container("sidecar", cpu=cpu, restartPolicy="Always")


@pytest.mark.parametrize(
    ("containers", "inits", "millicores"),
    [
        ([main(1), main(2)], [], 3000),
        ([main(1), main(2)], [init(2), init(2)], 3000),
        ([main(1)], [init(4), init(2)], 4000),
        ([main(3)], [sidecar(2)], 5000),
        ([main(1)], [sidecar(2), init(4)], 6000),
        ([main(1)], [init(4), sidecar(2)], 4000),
        ([main(1)], [sidecar(1), init(5), sidecar(2), init(4)], 7000),
        ([main("400u"), main("400u")], [], 1),
    ],
)
def test_containers_add_up_to_the_most_that_runs_at_once(containers, inits, millicores):
    assert requests(containers=containers, initContainers=inits) == {"cpu": millicores}


def test_each_resource_has_its_own_peak():
    inits = [make_container("init", cpu=3, memory=1)]
    assert requests(cpu=1, memory=9, initContainers=inits) == {"cpu": 3000, "memory": 9}


def test_pod_level_requests_replace_the_total_by_key_before_overhead():
    pod_level = {"requests": {"cpu": "3", "hugepages-2Mi": "2Mi", GPU: "7"}}
    found = requests(cpu=1, memory=5, requests={GPU: 1}, resources=pod_level, overhead={"cpu": "10m"})
    assert found == {"cpu": 3010, "memory": 5, GPU: 1, "hugepages-2Mi": 2**21}


@pytest.mark.parametrize(
    ("spec", "actual", "allocated", "pending", "millicores"),
    [
        (1, 3, 2, None, 3000),
        (1, 2, 3, None, 3000),
        (4, 1, 1, "Deferred", 4000),
        (4, 1, 2, "Infeasible", 2000),
        (1, None, 3, None, 1000),
    ],
)
def test_a_resizing_container_holds_the_larger_size(spec, actual, allocated, pending, millicores):
    container = {"name": "main", "allocatedResources": {"cpu": allocated}}
    container["resources"] = actual and {"requests": {"cpu": actual}}
    conditions = pending and [{"type": "PodResizePending", "status": "True", "reason": pending}]
    status = {"containerStatuses": [container], "conditions": conditions}
    assert requests(cpu=spec, status=status) == {"cpu": millicores}


@pytest.mark.parametrize(
    ("rule", "matching"),
    [
        (("In", "7", "x"), ["7", "x"]),
        (("In", ""), ["blank"]),
        (("NotIn", "7", "x"), ["010", "1_0", "absent", "blank", "huge"]),
        (("Exists",), ["010", "1_0", "7", "blank", "huge", "x"]),
        (("DoesNotExist",), ["absent"]),
        (("Gt", "7"), ["010"]),
        (("Lt", "10"), ["7"]),
        (("Gt", "x"), []),
        (("Gt", "1", "2"), []),
        (("NotIn",), []),
        (("Exists", "7"), []),
        (("NotIn", "not a label value"), []),
    ],
)
def test_node_selector_operators(rule, matching):
    values = {"7": "7", "010": "010", "1_0": "1_0", "x": "x", "blank": "", "huge": str(2**63)}
    harness = EngineHarness(
        make_node("absent"), *(make_node(name, labels={"k": v}) for name, v in values.items())
    )
    affinity = node_terms({"matchExpressions": [expression("k", *rule)]})
    assert harness.feasible(make_pod("p", affinity=affinity)) == matching


def test_label_selectors_equal_the_reference():
    rng = random.Random(2)

    def labels():
        return {key: rng.choice(["", "x", "y"]) for key in "abc" if rng.random() < 0.5}

    def rule():
        operator = rng.choice(["In", "NotIn", "Exists", "DoesNotExist"])
        values = rng.sample(["", "x", "y"], rng.randint(1, 2)) if operator.endswith("In") else []
        return expression(rng.choice("abc"), operator, *values)

    for _ in range(400):
        selector = {"matchLabels": labels(), "matchExpressions": [rule() for _ in range(rng.randrange(3))]}
        parsed = parse_object(manifest("apps/v1", "ReplicaSet", "r", spec={"selector": selector})).selector
        for each in [labels() for _ in range(10)]:
            assert parsed.matches(each) == reference.selects(selector, each), (selector, each)


def test_null_counts_as_absent():
    fields = "initContainers resources overhead nodeSelector affinity tolerations volumes schedulingGates"
    pod = make_pod("p", **dict.fromkeys(fields.split()), metadata={"labels": None, "ownerReferences": None})
    assert EngineHarness(make_node("n")).feasible(pod) == ["n"]


@pytest.mark.parametrize(
    "obj",
    [
        make_node("n", cpu="lots"),
        make_pod("p", priority="high"),
        make_pod("p", priority=2**63),
        make_pod("p", labels={"version": 1}),
        make_pod("p", labels={None: "x"}),
        make_pod("p", status={"startTime": 12}),
        {"apiVersion": "v1", "kind": "Pod"},
    ],
)
def test_a_malformed_manifest_is_a_value_error(obj):
    with pytest.raises(ValueError):  # noqa: PT011 (the type is the contract)
        parse_object(obj)


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"resourceClaims": [{"name": "gpu"}]}, "the cluster does not serve resourceclaims"),
        ({"workloadRef": {"name": "gang"}}, "scheduling.k8s.io group"),
        ({"cpu": "lots"}, "resources cannot be read: 'lots' is not a quantity"),
        ({"affinity": node_terms({"matchExpressions": [expression("k", "Like")]})}, "spec.affinity cannot"),
        ({"topologySpreadConstraints": [pod_term("a")]}, "spec.topologySpreadConstraints cannot"),
    ],
)
def test_a_pod_that_cannot_be_judged_stays_pending_and_stops_no_other(fields, words):
    harness = EngineHarness(make_node("n"), make_pod("odd", **fields), make_pod("plain"))
    refusal, binding = harness.run()
    assert (refusal.reason, binding.pod.name) == ("Unschedulable", "plain")
    assert words in refusal.message


def test_a_start_time_that_python_cannot_hold_does_not_cost_the_pod_its_requests():
    pod = parse_object(make_pod("p", cpu=1, node="n", status={"startTime": "0000-01-01T00:00:00Z"}))
    assert (pod.requests, pod.start_time) == ({"cpu": 1000}, float("inf"))
