"""Several names, selectors and PodGroups, and the count of replicas that wait."""

import pytest

from scheduler.model.gangs import GROUP_LABEL
from tests.support import make_deployment, make_node, make_pod
from tests.support.commands import JSON
from tests.support.engine import manifest
from tests.support.schedulers import make_pending_pod

OBJECTS = [
    make_node("n", cpu=4),
    make_deployment("api", 1, cpu=1, labels={"tier": "1"}),
    make_deployment("web", 5, cpu=1, labels={"tier": "2"}),
    make_pod("solo", namespace="shop", labels={"app": "solo"}),
]


def get_names(result):
    return [item["name"] for item in result.json["items"]]


@pytest.mark.parametrize("words", ["web", "deploy/web", "deploy web", "default web", "web-3"])
def test_one_name_gives_one_object_with_the_count_of_replicas(run, words):
    result = run("explain", *words.split(), OBJECTS, *JSON).json
    assert result["name"] == "web-3"
    assert result["workload"] == {"kind": "Deployment", "name": "web", "replicas": 5, "waiting": 2}


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("api web", ["api-0", "web-3"]),
        ("deploy api web", ["api-0", "web-3"]),
        ("deploy/web shop/solo", ["web-3", "solo"]),
        ("web web-3", ["web-3"]),
    ],
)
def test_several_names(run, words, expected):
    assert get_names(run("explain", *words.split(), OBJECTS, *JSON)) == expected


@pytest.mark.parametrize(
    ("selector", "expected"),
    [
        ("app=api", ["api-0"]),
        ("app", ["web-3", "api-0"]),
        ("app in (api, web), tier!=1", ["web-3"]),
        ("app notin (web),!absent", ["api-0"]),
        ("tier>1", ["web-3"]),
    ],
)
def test_a_selector_gives_one_pod_of_each_workload(run, selector, expected):
    assert get_names(run("explain", "-l", selector, OBJECTS, *JSON)) == expected


@pytest.mark.parametrize(
    ("words", "problem"),
    [
        ((), "name a pod or a workload, or give -l"),
        (("web", "-l", "app"), "but not both"),
        (("-l", ""), "is not like app=web"),
        (("-l", "app in (a"), "is not like app=web"),
        (("-l", "app=\x1b[2J"), "'\\x1b[2J' is not a label's value"),
        (("-l", "tier>x"), "must be a whole number"),
        (("-l", "app=solo"), "try -n shop"),
        (("deploy", "wbe"), "no Deployment is named 'wbe' in namespace 'default'; did you mean 'web'?"),
        (("web", "nothing"), "no pod is named 'nothing'"),
        (("podgroup/web",), "no PodGroup is named 'web'"),
    ],
)
def test_bad_input(run, words, problem):
    result = run("explain", *words, OBJECTS)
    assert (result.code, result.out) == (2, "")
    assert problem in result.err


def test_a_pod_group(run):
    group = manifest("scheduling.x-k8s.io/v1alpha1", "PodGroup", "train", spec={"minMember": 3})
    members = [make_deployment(n, 2, cpu=3, labels={GROUP_LABEL: "train"}) for n in ("head", "worker")]
    objects = [make_node("n", cpu=4), group, *members]
    assert (
        "Replicas: 4 of the 4 of PodGroup default/train would wait."
        in run("explain", "pg/train", objects).words
    )
    assert run("explain", "podgroup", "train", objects, *JSON).json["gang"]["minimum"] == 3
    assert "'train' has no pods" in run("explain", "podgroup/train", objects[:2]).err


def test_the_work_is_bounded_and_each_answer_is_as_if_alone(run):
    objects = [
        make_node("n", cpu=4),
        *(make_pending_pod("berth", f"p{i}", cpu=3 + i % 2 * 3) for i in range(12)),
    ]
    result = run("explain", "-l", "!app", objects, *JSON).json
    assert result["omitted"] == ["default/p10", "default/p11"]
    assert result["items"][8:] == [run("explain", name, objects, *JSON).json for name in ("p8", "p9")]
    assert "Left out: default/p10, default/p11." in run("explain", "-l", "!app", objects).words
