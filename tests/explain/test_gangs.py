"""What `explain` says of racks, of victims' gangs, and of room that others hold."""

import pytest

from scheduler.framework.nominated_pods import format_reservation_reason
from tests.support import make_pod
from tests.support.commands import JSON
from tests.support.gangs import REQUIRED_TOPOLOGY
from tests.support.rack_cluster import (
    FORMS,
    IN_ONE_RACK,
    get_gang_title,
    make_gang_job,
    make_racks,
    make_stored_gang,
)

each_form = pytest.mark.parametrize("form", FORMS)


@each_form
@pytest.mark.parametrize(
    ("size", "sentences"),
    [
        (2, ["Topology: The gang would be in rack=b."]),
        (
            4,
            [
                "3 of 4 fit in one rack.",
                "No one rack holds the gang. It comes nearest in rack=c, where 3 fit.",
                "- is outside the gang's rack=c",
                "- make the gang's topology rack preferred, not required",
                "- add a node like c0 in rack=c",
            ],
        ),
    ],
)
def test_which_rack_or_why_none(run, form, size, sentences):
    words = run(
        "explain", "g-0", make_racks(a=1, b=2, c=3), make_gang_job(form, size, annotations=IN_ONE_RACK)
    ).words
    assert [each for each in sentences if each not in words] == []


@pytest.mark.parametrize(
    ("pod", "sentence"),
    [
        ("g-0", "Job default/g: short of members, with 1 of the 2 that it needs on nodes, in rack=a."),
        ("g-1", "it must join its gang in rack=a, and it does not fit there."),
    ],
)
def test_a_replacement_is_tied_to_its_gangs_rack(run, pod, sentence):
    gang = make_stored_gang("size", 2, ["a0", None], annotations=IN_ONE_RACK)
    assert sentence in run("explain", pod, make_racks(a=1, b=2), gang).words


def test_a_key_that_no_node_has(run):
    gang = make_gang_job("size", 2, annotations={REQUIRED_TOPOLOGY: "row"})
    assert (
        "requires one row, and no node has that label" in run("explain", "g-0", make_racks(a=2), gang).words
    )


@each_form
def test_a_victims_gang_goes_whole(run, form):
    objects = [*make_racks(a=2), *make_stored_gang(form, 2, ["a0", "a1"]), make_pod("p", cpu=1, priority=9)]
    words = run("explain", "p", objects).words
    assert f"Would evict the whole of {get_gang_title(form)}: 2 members." in words
    assert "move default/g-" not in words
    victims = run("explain", "p", objects, *JSON).json["victims"]
    assert [each["wholeGang"] for each in victims] == [get_gang_title(form)] * 2


def test_a_gang_that_cannot_go_whole_is_named(run):
    gang = make_stored_gang("size", 2, ["a0", "a1"])
    gang[0]["spec"]["priority"] = 9
    words = run("explain", "p", make_racks(a=2), gang, [make_pod("p", cpu=1, priority=9)]).words
    assert "A gang that cannot be evicted whole is in the way: Job default/g." in words


@pytest.mark.parametrize(("size", "ahead"), [(1, []), (2, ["Job default/old"]), (4, [])])
def test_an_older_gang_from_the_files_is_named_only_if_it_took_the_room(run, size, ahead):
    objects = [*make_racks(a=3), *make_gang_job("size", 2, "old"), *make_gang_job("size", size)]
    assert run("explain", "g-0", objects, *JSON).json["gangsAhead"] == ahead
    sentence = "Ahead: Older gangs of its priority are tried first: Job default/old."
    assert (sentence in run("explain", "g-0", objects).words) == bool(ahead)


def make_rejected_pod(message):
    condition = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": message}
    return make_pod("p", cpu=1, metadata={"resourceVersion": "1"}, status={"conditions": [condition]})


@pytest.mark.parametrize("is_saved", [True, False])
@pytest.mark.parametrize("end", [".", ", 1 Insufficient cpu.", ". preemption: not eligible."])
def test_a_hold_that_the_scheduler_reported_is_named(run, is_saved, end):
    reason = format_reservation_reason("Job default/g.2", is_saved=is_saved)
    objects = [
        *make_racks(a=1),
        *make_stored_gang("size", 2, [None] * 2),
        *make_stored_gang("size", 2, [None] * 2, "g.2"),
    ]
    objects.append(make_rejected_pod(f"0/1 nodes are available: 1 node(s) had room {reason}{end}"))
    words = run("explain", "p", objects).words
    assert f"last said that room is {reason}. With no room held, it would fit on a0." in words
    assert run("explain", "p", objects, *JSON).json["holds"] == [reason]
    assert f"were last told that room is {reason}. " in run("simulate", objects).words


@pytest.mark.parametrize("is_saved", [True, False])
def test_a_hold_for_another_namespace_is_reported_without_a_name(run, is_saved):
    reason = format_reservation_reason("a workload in another namespace", is_saved=is_saved)
    pod = make_rejected_pod(f"0/1 nodes are available: 1 node(s) had room {reason}.")
    assert run("explain", "p", make_racks(a=1), [pod], *JSON).json["holds"] == [reason]


def test_a_hold_whose_gang_has_gone_is_not(run):
    pod = make_rejected_pod("0/1 nodes are available: 1 node(s) had room saved for Job default/g.")
    assert run("explain", "p", make_racks(a=1), [pod], *JSON).json["holds"] == []


@pytest.mark.parametrize(("cpu", "named"), [(1, ["Job default/g"]), (2, [])])
def test_nominees_are_named_if_it_would_fit_without_them(run, cpu, named):
    gang = make_stored_gang("size", 2, [None] * 2)
    for i, member in enumerate(gang):
        member["status"] = {"nominatedNodeName": f"a{i}"}
    objects = [*make_racks(a=2), *gang, make_pod("p", cpu=cpu, metadata={"resourceVersion": "1"})]
    assert run("explain", "p", objects, *JSON).json["nominees"] == named
    assert ("has made that room for Job default/g." in run("explain", "p", objects).words) == bool(named)
