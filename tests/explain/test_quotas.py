"""`berth explain` for teams: their standing, whose turn it is, reclaim, and remedies that hold."""

import pytest

from scheduler.model.devices import QUOTA_SUFFIX
from tests.support.commands import JSON, get_suggested_steps
from tests.support.engine import GPU, TERMINATING
from tests.support.gpu_cluster import make_allocated_claim_and_pod, make_claim_and_pod, make_gpu_cluster
from tests.support.quota_cluster import make_configuration, make_full_cluster, mark_all_stored
from tests.support.quotas import SHARING, make_quota
from tests.support.team_cluster import filling, gang, job, nodes, quota

RAISE = "raise the {} of ElasticQuota {}/quota to {} " + GPU


@pytest.fixture
def explain(run, write):
    """The text and the JSON."""

    def both(name, *objects, profiles=()):
        arguments = (
            "explain",
            name,
            mark_all_stored(*objects),
            "--config",
            write(make_configuration(*profiles)),
        )
        return run(*arguments).words, run(*arguments, *JSON).json

    return both


def get_victims(output):
    return {each["name"]: each["reclaimed"] for each in output["victims"]}


def test_an_entitled_pod_names_whom_it_would_reclaim(explain):
    words, output = explain(
        "b/b0", *make_full_cluster(priority=9), quota("a", 4), quota("b", 4, 6), job("b0", 2)
    )
    assert f"{GPU} 0 2 4 6 The pod is entitled" in words
    assert f"Would reclaim from team a, which borrows 4 {GPU}." in words
    assert get_victims(output) == {"a6": True, "a7": True}
    assert output["quota"]["team"]["resources"] == {GPU: {"used": 0, "min": 4, "max": 6}}
    assert (output["quota"]["status"], output["quota"]["reclaimsFrom"]) == ("entitled", {"a": {GPU: 4}})


def test_whose_turn_leaves_out_work_that_cannot_start(explain):
    teams = quota("a", 4, weight=2), quota("b", 1), quota("c", 2), quota("e", 0, 0), quota("f", 1)
    gated = job("f0", schedulingGates=[{"name": "g"}])
    waiting = job("a9"), job("b0", 2), *gang("cg", 2, 1), job("d0"), job("e0"), gated, *gang("fg", 2, 1)[:2]
    words, output = explain("a/a9", *make_full_cluster(), *teams, *waiting)
    assert f"would be borrowing: with it, the team uses 9 {GPU}, over its min of 4" in words
    assert "Its team's share is 25%." in words
    assert [(each["namespace"], each["pods"], each["status"]) for each in output["quota"]["ahead"]] == [
        ("c", 2, "entitled"),
        ("b", 1, "borrowing"),
        ("d", 1, "noQuota"),
    ]


def test_another_teams_older_gang_is_not_ahead_of_an_entitled_one(explain):
    older = gang("ag", 2)
    older[0]["metadata"]["creationTimestamp"] = "2020-01-01T00:00:00Z"
    _, output = explain("b/bg-0", *make_full_cluster(), quota("a", 0), quota("b", 16), *older, *gang("bg", 2))
    assert output["gangsAhead"] == output["quota"]["ahead"] == []


@pytest.mark.parametrize(
    ("a_min", "pod", "why"),
    [
        (
            4,
            job("b0", 5, priority=9),
            "over its min. No pod of its own team has a priority below this one's 9",
        ),
        (8, job("b0", 2), "No other team is over its min, so there is nothing to reclaim."),
        (7, job("b0", 2), f"Making room would take more than is borrowed: a borrows 1 {GPU}."),
        (4, job("b0", 2, nodeSelector={"x": "y"}), "Reclaiming would not make room for it, although a"),
        (4, job("b0", 0, cpu=100), "since it asks for nothing that a min guarantees"),
        (4, job("b0", 2, preemptionPolicy="Never"), "preemptionPolicy is Never"),
        (4, job("d0", priority=9), "has no quota. No pod outside the teams has a priority below"),
    ],
)
def test_why_nothing_is_reclaimed(explain, a_min, pod, why):
    name = "{namespace}/{name}".format(**pod["metadata"])
    words, output = explain(name, *make_full_cluster(), quota("a", a_min), quota("b", 4), pod)
    assert why in words
    assert output["victims"] == []


@pytest.mark.parametrize(
    ("gpus", "status", "evicted"), [(1, {}, {}), (2, {}, {"a6": True}), (1, {"nominatedNodeName": "n0"}, {})]
)
def test_it_waits_for_pods_that_are_leaving(explain, gpus, status, evicted):
    running = *filling("a", "n0", 7), job("a7", node="n0", metadata=TERMINATING)
    pod = job("b0", gpus) | {"status": status}
    words, output = explain("b/b0", *nodes(1), *running, quota("a", 4), quota("b", 4), pod)
    assert ("waits for a/a7 to end" if status else "leaving already: a/a7") in words
    assert (output["quota"]["awaited"], get_victims(output)) == (["a/a7"], evicted)
    assert output["quota"]["team"]["resources"][GPU]["used"] == 0


def test_at_its_max_with_room_only_the_quota_or_the_request_can_change(explain):
    words, output = explain("a/a9", *nodes(2), *filling("a", "n0", 3), quota("a", 2, 4), job("a9", 2))
    message = f"ElasticQuota a/quota has a max of 4 {GPU}: 3 in use, and the pod needs 2"
    assert words.startswith(f"Pod a/a9 is Pending: it would pass its team's max. {message}.")
    assert (output["message"], output["rejections"], output["quota"]["overMax"]) == (message, [], True)
    assert get_suggested_steps(output) == [[RAISE.format("max", "a", 5)], [f"lower the {GPU} request to 1"]]


def test_at_its_max_with_no_room_a_node_will_not_do_alone(explain):
    words, output = explain("a/a9", *make_full_cluster(), quota("a", 2, 8), job("a9", 2))
    assert f"Why not, even with a higher max 1 node: n0 - needs 2 {GPU}, 0 free" in words
    raised = RAISE.format("max", "a", 10)
    assert get_suggested_steps(output) == [[raised, "add a node like n0"]]


def test_at_its_max_it_may_evict_its_own_teams_pods(explain):
    _, output = explain("a/a9", *nodes(2), *filling("a", "n0", 4), quota("a", 2, 4), job("a9", priority=5))
    assert get_victims(output) == {"a3": False}


def test_a_gang_at_its_max_is_judged_whole(explain):
    words, output = explain("b/bg-0", *nodes(3), quota("b", 8, 16), *gang("bg", 3))
    assert "0 in use, and 3 members need 24" in words
    assert get_suggested_steps(output) == [[RAISE.format("max", "b", 24)], [f"lower the {GPU} request to 5"]]


@pytest.mark.parametrize(("a_min", "is_offered"), [(0, True), (16, False)])
def test_a_higher_min_is_offered_only_if_the_gang_would_then_reclaim(explain, a_min, is_offered):
    others = *nodes(2), quota("a", a_min), *gang("ag", 2, on=["n0", "n1"]), *gang("bg", 2)
    _, output = explain("b/bg-0", *others, quota("b", 8, 8))
    assert (
        [f"{RAISE.format('min', 'b', 16)}, and its max to 16 {GPU}"] in get_suggested_steps(output)
    ) == is_offered
    assert bool(explain("b/bg-0", *others, quota("b", 16, 16))[1]["victims"]) == is_offered


def test_an_amount_of_memory_is_rounded_up_to_one_that_will_do(explain):
    objects = *nodes(1), job("a0", 0, memory=2**30 + 1)
    _, output = explain("a/a0", *objects, quota("a", None, {"memory": "1Gi"}))
    amount = get_suggested_steps(output)[0][0].split()[-2]
    assert explain("a/a0", *objects, quota("a", None, {"memory": amount}))[1]["fitsOn"] == "n0"


def test_devices_count(explain):
    name = "gpu" + QUOTA_SUFFIX
    limit = make_quota("default", {name: 1}, {name: 1})
    _, output = explain(
        "p", *make_gpu_cluster(2), limit, *make_allocated_claim_and_pod("h", "n0"), *make_claim_and_pod("p")
    )
    assert get_suggested_steps(output) == [[f"raise the max of ElasticQuota default/quota to 2 {name}"]]


def test_a_bound_pod_shows_its_team_and_the_quotas_problems_as_text(explain):
    words, _ = explain(
        "a/a0", *make_full_cluster(), quota("a", 4, weight="\x1b[2J"), quota("a", 1, name="second")
    )
    assert f"The team borrows 4 {GPU}" in words
    assert "ElasticQuota a/second: it is ignored" in words
    assert "berth.dev/weight is" in words
    assert "\x1b" not in words


def test_a_profile_without_the_plugin_is_named(explain, run):
    objects = [
        *make_full_cluster(),
        quota("a", 4),
        quota("b", 4),
        job("b0", priority=9, schedulerName="free"),
    ]
    assert "no effect, since profile default lacks the plugin" in run("explain", "b/b0", objects).words
    free = {"schedulerName": "free", "plugins": {"preFilter": {"disabled": [{"name": "CapacityScheduling"}]}}}
    words, output = explain("b/b0", *objects, profiles=[SHARING | {"schedulerName": "berth"}, free])
    assert "Profile free lacks the plugin CapacityScheduling" in words
    assert ("quota" in output, output["victims"]) == (False, [])


def test_without_quotas_the_plugin_changes_nothing(explain):
    objects = *make_full_cluster(), job("b0", priority=1)
    outputs = [explain("b/b0", *objects, profiles=[each])[1] for each in (SHARING, {})]
    assert outputs[0] | {"profile": None} == outputs[1] | {"profile": None}
