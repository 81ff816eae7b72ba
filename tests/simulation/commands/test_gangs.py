"""Gangs of each form in `simulate` and `capacity`."""

from pathlib import Path

import pytest

from tests.support import make_node, make_pod
from tests.support.commands import JSON
from tests.support.gangs import LABEL, PREFERRED_TOPOLOGY, REQUIRED_TOPOLOGY, SIZE, make_volcano_group
from tests.support.rack_cluster import (
    FORMS,
    IN_ONE_RACK,
    get_gang_title,
    make_gang_job,
    make_racks,
    make_stored_gang,
)

PAGE = Path(__file__).parents[3] / "docs" / "gangs.md"
each_form = pytest.mark.parametrize("form", FORMS)


@each_form
@pytest.mark.parametrize(("nodes", "placed"), [(3, 3), (2, 0)])
def test_all_or_none(run, form, nodes, placed):
    answer = run("simulate", make_racks(a=nodes), make_gang_job(form, 3), *JSON).json
    assert [(gang["title"], gang["onNodes"]) for gang in answer["gangs"]] == [(get_gang_title(form), placed)]
    assert answer["notes"] == []


def test_namesakes_are_told_apart_by_api_group(run):
    volcano = make_gang_job("volcano", 3)
    volcano[-1]["metadata"]["name"] = "v"
    result = run("simulate", make_racks(a=4), volcano, make_gang_job("plugins", 2), *JSON)
    assert [(gang["minimum"], gang["onNodes"]) for gang in result.json["gangs"]] == [(3, 3), (2, 0)]


@each_form
@pytest.mark.parametrize(("first", "node"), [("Succeeded", "a0"), (None, None)])
def test_members_that_have_succeeded_count(run, form, first, node):
    assert (
        run("simulate", make_racks(a=1), make_stored_gang(form, 2, [first, None]), *JSON).nodes["g-1"] == node
    )


@each_form
def test_a_jobs_new_pod_joins_those_that_run_or_have_succeeded(run, form):
    # A pod that differs from the template would be replaced. These tolerations keep the defaults off it.
    spec = {"tolerations": [{"operator": "Exists"}]}
    objects = [*make_racks(a=2), *make_stored_gang(form, 3, ["Succeeded", "a0"], **spec)]
    objects[-1]["metadata"]["labels"] |= {"job-name": "g", "batch.kubernetes.io/job-name": "g"}
    again = make_gang_job(form, 3, **spec)[-1]
    again["spec"]["parallelism"] = 2
    assert list(run("simulate", objects, [again], *JSON).nodes.values()) == ["a1"]


@pytest.mark.parametrize("seed", range(4))
def test_a_gang_that_asks_by_pod_affinity_passes_over_a_roomier_node_in_too_small_a_rack(run, seed):
    term = {"topologyKey": "rack", "labelSelector": {"matchLabels": {LABEL: "g"}}}
    affinity = {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    # The first member scores best on a0, which holds only two.
    cpus = {"a0": 8, "b0": 6, "b1": 6, "b2": 6}
    nodes = [make_node(name, cpu=cpu, labels={"rack": name[0]}) for name, cpu in cpus.items()]
    result = run(
        "simulate", nodes, make_gang_job("plugins", 3, cpu=4, affinity=affinity), "--seed", seed, *JSON
    )
    assert (result.code, sorted(result.nodes.values())) == (0, ["b0", "b1", "b2"])


@each_form
@pytest.mark.parametrize(
    ("size", "annotations", "words"),
    [
        (2, IN_ONE_RACK, "2 on nodes, in rack=b."),
        (5, {PREFERRED_TOPOLOGY: "rack"}, "5 on nodes, in 2 domains of rack (b, c)."),
        (
            4,
            IN_ONE_RACK,
            "none on nodes. No one rack holds the gang. It comes nearest in rack=c, where 3 fit.",
        ),
        (
            2,
            {"kai.scheduler/topology-required-placement": "row"},
            "none on nodes. The gang requires one row, and no node has that label.",
        ),
    ],
)
def test_which_rack_or_why_none(run, form, size, annotations, words):
    result = run("simulate", make_racks(a=1, b=2, c=3), make_gang_job(form, size, annotations=annotations))
    assert f"{get_gang_title(form)}: {words}" in result.words


@each_form
def test_a_drained_member_stays_in_its_gangs_rack(run, form):
    gang = make_stored_gang(form, 2, ["a0", "a1"], annotations=IN_ONE_RACK)
    words = run("simulate", make_racks(a=2, b=2), gang, "--drain", "a1").words
    assert "short of members, with 1 of the 2 that it needs on nodes, in rack=a." in words
    assert "Nodes elsewhere cannot take it." in words


@each_form
@pytest.mark.parametrize(("minimum", "evicted"), [(3, 3), (2, 1)])
def test_victims_go_whole_below_the_minimum(run, form, minimum, evicted):
    objects = [
        *make_racks(a=3),
        *make_stored_gang(form, minimum, ["a0", "a1", "a2"]),
        make_pod("p", cpu=1, priority=9),
    ]
    whole = get_gang_title(form) if evicted > 1 else None
    victims, words = run("simulate", objects, *JSON).json["evicted"], run("simulate", objects).words
    assert [each["wholeGang"] for each in victims] == [whole] * evicted
    assert (f"for default/p, with the whole of {get_gang_title(form)}" in words) == bool(whole)


@each_form
@pytest.mark.parametrize("older_form", FORMS)
@pytest.mark.parametrize("from_cluster", [True, False])
def test_the_older_gang_goes_first(run, form, older_form, from_cluster):
    gangs = [*make_gang_job(older_form, 2, "old"), *make_gang_job(form, 2)]
    if from_cluster:
        gangs = [
            *make_stored_gang(form, 2, [None] * 2, year=2021),
            *make_stored_gang(older_form, 2, [None] * 2, "old"),
        ]
    older = get_gang_title(older_form, "old")
    words = run("simulate", make_racks(a=3), gangs).words
    assert (
        f"{get_gang_title(form)}: none on nodes. Older gangs of its priority were tried first: {older}."
        in words
    )
    assert run("explain", "g-0", make_racks(a=3), gangs, *JSON).json["gangsAhead"] == [older]
    assert run("explain", "old-0", make_racks(a=3), gangs, *JSON).json["gangsAhead"] == []


@pytest.mark.parametrize(
    ("spec", "field"),
    [
        ({"minTaskMember": {"worker": 2}}, "spec.minTaskMember"),
        ({"subGroupPolicy": [{"name": "s", "subGroupSize": 2}]}, "spec.subGroupPolicy"),
        (
            {"networkTopology": {"mode": "hard", "highestTierAllowed": 1}},
            "spec.networkTopology with mode hard",
        ),
    ],
)
def test_hard_constraints_are_refused_by_name(run, spec, field):
    result = run(
        "simulate", make_racks(a=2), [make_volcano_group("g", 2, **spec), make_gang_job("volcano", 2)[-1]]
    )
    assert result.code == 1
    assert f"{field} is a constraint that Berth does not implement" in result.words


def test_an_annotation_on_the_job_itself_gets_a_note(run):
    (workload,) = make_gang_job("size", 2)
    workload["metadata"]["annotations"] = workload["spec"]["template"]["metadata"].pop("annotations")
    notes = run("simulate", make_racks(a=1), [workload], *JSON).json["notes"]
    assert notes == [f"Job default/g: {SIZE} counts only in spec.template.metadata.annotations."]


def test_topology_with_no_gang_gets_a_note(run):
    (workload,) = make_gang_job("size", 2, annotations=IN_ONE_RACK)
    del workload["spec"]["template"]["metadata"]["annotations"][SIZE]
    result = run("simulate", make_racks(a=1, b=1), [workload], *JSON)
    note = f"Job default/g: {REQUIRED_TOPOLOGY} counts only in a gang. {SIZE} makes one."
    assert (result.code, result.json["notes"]) == (0, [note])


@each_form
@pytest.mark.parametrize("gang_first", [True, False])
def test_a_gang_and_a_lone_pod_keep_the_order_of_the_input(run, form, gang_first):
    gang, lone = make_gang_job(form, 2), [make_pod("p", cpu=1)]
    nodes = run("simulate", make_racks(a=2), gang + lone if gang_first else lone + gang, *JSON).nodes
    assert {name for name, node in nodes.items() if node} == ({"g-0", "g-1"} if gang_first else {"p"})


@each_form
@pytest.mark.parametrize(
    ("annotations", "words"), [({}, "them: 3."), (IN_ONE_RACK, "them, each in one rack: 2.")]
)
def test_capacity_counts_whole_gangs_too(run, form, annotations, words):
    answer = run(
        "capacity", make_racks(a=1, b=2, c=3), make_gang_job(form, 2, annotations=annotations), *JSON
    ).json
    assert answer["count"] == 6
    assert answer["notes"][-1].endswith(f"Whole gangs of 2 among {words}")


def test_the_example_in_the_docs_takes_one_rack(run, write):
    example = PAGE.read_text().partition("```yaml\n")[2].partition("```")[0]
    nodes = make_racks(a=3, b=4)
    for node in nodes:
        node["status"]["allocatable"]["nvidia.com/gpu"] = "8"
    assert "Job default/train: 4 on nodes, in rack=b." in run("simulate", nodes, "-f", write(example)).words
