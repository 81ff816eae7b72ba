"""Random quantities and selectors, read by Berth and by the API server."""

import random
from decimal import localcontext

import msgspec
import pytest
from kubernetes.utils import parse_quantity

from scheduler.model.quantity import NANO, TOO_MUCH, parse_nanos
from scheduler.model.selectors import WireLabelSelector, label_selector
from scheduler.sandbox.errors import ApiError
from tests.support import make_node

SUFFIXES = ["", "n", "u", "m", "k", "M", "G", "T", "P", "E", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]


def quantity(rng):
    def digits():
        return "".join(rng.choices("0123456789", k=rng.choice([0, 1, 1, 2, 4, 10, 19, 30])))

    number = rng.choice([digits() or "0", f"{digits()}.{digits()}0", f"0{digits()}."])
    exponent = f"{rng.choice('eE')}{rng.choice(['', '+', '-'])}{rng.randrange(40)}"
    return rng.choice(["", "", "+", "-"]) + number + rng.choice([*SUFFIXES, exponent, exponent, exponent])


@pytest.fixture
def server_reading(cluster):
    """The server's own spelling of some quantities. An autoscaler's status keeps any of them unrounded."""
    api, kind = cluster.api, "autoscaling/v2/HorizontalPodAutoscaler"
    spec = {"scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "x"}, "maxReplicas": 1}
    header = {"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "metadata": {"name": "x"}}
    stored = api.create(header | {"spec": spec})

    def read(texts):
        metrics = [
            {"type": "Pods", "pods": {"metric": {"name": "m"}, "current": {"value": t}}} for t in texts
        ]
        path, body = (
            api.path(kind, "x", "default", "status"),
            stored | {"status": {"currentMetrics": metrics}},
        )
        status = api.request("PUT", path, body, query={"dryRun": "All"})["status"]
        return [metric["pods"]["current"]["value"] for metric in status["currentMetrics"]]

    yield read
    api.delete(kind, "x")


def test_quantities_are_read_as_the_api_server_reads_them(server_reading, pytestconfig):
    rng, limit = random.Random(pytestconfig.getoption("seed")), TOO_MUCH * NANO
    texts = [quantity(rng) for _ in range(5000)]
    for text, spelling in zip(texts, server_reading(texts), strict=True):
        with localcontext(prec=200):
            nanos = max(-limit, min(parse_quantity(spelling) * NANO, limit))
        assert parse_nanos(spelling) == nanos, spelling
        # From 1000E on, the server may run out of suffixes and spell another number than it was given.
        assert parse_nanos(text) == nanos or abs(parse_nanos(text)) == limit, (text, spelling)


def test_a_garbled_quantity_is_refused_by_both_or_read_alike(server_reading, pytestconfig):
    rng, refused = random.Random(pytestconfig.getoption("seed")), 0
    for _ in range(150):
        text = "1" + "".join(rng.choices("15..eE+-iKkMm_, x", k=rng.randint(1, 3)))
        try:
            (spelling,) = server_reading([text])
        except ApiError:
            refused += 1
            with pytest.raises(ValueError, match="is not a quantity"):
                parse_nanos(text)
        else:
            assert parse_nanos(text) == parse_nanos(spelling), text
    assert 0 < refused < 150


def test_selectors_match_what_the_api_server_lists(cluster, pytestconfig):
    rng = random.Random(pytestconfig.getoption("seed"))
    keys, values = ["a", "A", "example.com/a"], ["", "x", "X", "7", "010", "1_0", "1e1", str(2**63)]
    labelled = {f"n{i}": {k: rng.choice(values) for k in keys if rng.random() < 0.7} for i in range(25)}
    cluster.api.create_all(make_node(name, labels=labels) for name, labels in labelled.items())

    def requirement():
        key, some, number = (
            rng.choice(keys),
            rng.sample(values, rng.randint(1, 2)),
            rng.choice(["7", "08", "10"]),
        )
        operator, operands, text = rng.choice(
            [
                ("In", some, f"{key} in ({','.join(some)})"),
                ("NotIn", some, f"{key} notin ({','.join(some)})"),
                ("Exists", [], key),
                ("DoesNotExist", [], f"!{key}"),
                ("Gt", [number], f"{key}>{number}"),
                ("Lt", [number], f"{key}<{number}"),
            ]
        )
        return {"key": key, "operator": operator, "values": operands}, text

    for _ in range(150):
        expressions, texts = zip(*(requirement() for _ in range(rng.randint(1, 3))), strict=True)
        selector = label_selector(msgspec.convert({"matchExpressions": expressions}, WireLabelSelector))
        listed = {
            node["metadata"]["name"] for node in cluster.api.list("Node", labelSelector=",".join(texts))
        }
        assert {name for name, labels in labelled.items() if selector.matches(labels)} == listed, texts
