"""A gang's whole life, with the real Job controller."""

import time
from collections import Counter
from pathlib import Path

import pytest

from tests.support import make_node, make_pod, wait_for
from tests.support.builders import make_priority_class
from tests.support.configs import write_config
from tests.support.gangs import (
    PREFERRED_TOPOLOGY,
    REQUIRED_TOPOLOGY,
    VOLCANO_GROUP,
    VOLCANO_POD_GROUP,
    make_job,
    make_volcano_group,
)
from tests.support.scraping import metric

VOLCANO_CRD = Path(__file__).parents[1] / "support" / "volcano_podgroups.yaml"


@pytest.fixture
def start(cluster, supervise, kubelet, start_berth, tmp_path):
    """Starts Berth with these arguments of Coscheduling."""
    supervise(cluster.plane.start_controller_manager(["job", "garbagecollector"]))

    def start(**args):
        profile = {"pluginConfig": [{"name": "Coscheduling", "args": args}]}
        return start_berth(*write_config(tmp_path, profiles=[profile]))

    return start


def pods(cluster, job, phase):
    listed = cluster.api.list("Pod", labelSelector=f"job-name={job}", fieldSelector=f"status.phase={phase}")
    return {pod["metadata"]["name"]: pod["spec"].get("nodeName") for pod in listed}


def wait_pods(cluster, job, count, phase="Running"):
    """By name, the nodes of the Job's pods in that phase."""
    return wait_for(
        lambda: len(found := pods(cluster, job, phase)) == count and found, f"{count} of {job} {phase}"
    )


def end(cluster, phase, *names):
    for name in names:
        cluster.api.set_status("Pod", name, status={"phase": phase})


def wait_message(cluster, name, text):
    wait_for(lambda: text in cluster.wait_pending(name), f"{name} to say {text!r}")


def notes(cluster, reason):
    events = cluster.api.list("events.k8s.io/v1/Event", "default")
    return [event["note"] for event in events if event["reason"] == reason]


def test_a_gang_is_evicted_whole_and_one_goes_where_one_will_do(cluster, start):
    start()
    cluster.create(make_priority_class("high", 10), *map(make_node, "abcd"))
    for job in ("x", "y"):
        cluster.create(make_job(job, 2, cpu=4))
        wait_pods(cluster, job, 2)
    cluster.create(make_job("urgent", 2, cpu=4, priorityClassName="high"))
    wait_pods(cluster, "urgent", 2)
    (survivor,) = (job for job in "xy" if pods(cluster, job, "Running"))
    assert len(pods(cluster, survivor, "Running")) == 2

    cluster.create(make_pod("small", cpu=1, priorityClassName="high"))
    cluster.wait_bound("small")
    wait_for(lambda: not pods(cluster, survivor, "Running"), "the whole gang to go")
    wait_for(lambda: len(notes(cluster, "Preempted")) == 4, "an Event for each victim")
    named = Counter(note.partition("with the whole of ")[2] for note in notes(cluster, "Preempted"))
    assert named == {"Job default/x": 2, "Job default/y": 2}


def test_like_gangs_run_in_the_order_of_their_arrival_across_a_restart(cluster, start):
    berth, jobs = start(), ["e", "b", "d", "a"]
    cluster.create(make_node("n"))
    for job in jobs:
        cluster.create(make_job(job, 2, cpu=2))
        wait_pods(cluster, job, 2, "Running" if job == jobs[0] else "Pending")
        # Creation times are in whole seconds, and all that the next process has to go by.
        time.sleep(1)
    for job in jobs:
        running = wait_pods(cluster, job, 2)
        if job == jobs[1]:
            berth.kill()
            start()
        end(cluster, "Succeeded", *running)


def test_a_failed_members_replacement_gets_its_room_in_its_rack(cluster, start):
    berth = start()
    racks = {"a": "tight", "b": "tight", "c": "roomy", "d": "roomy", "e": "roomy"}
    cluster.create(*(make_node(name, labels={"rack": rack}) for name, rack in racks.items()))
    cluster.create(make_job("train", 2, cpu=4, annotations={REQUIRED_TOPOLOGY: "rack"}))
    first = wait_pods(cluster, "train", 2)
    assert set(first.values()) == {"a", "b"}
    cluster.create(make_pod("waiter", cpu=4, nodeSelector={"rack": "tight"}))
    cluster.wait_pending("waiter")

    failed, survivor = first
    end(cluster, "Failed", failed)
    wait_for(lambda: metric(berth, "berth_held_places", reason="replacement") == 1)
    cluster.create(make_pod("latecomer", cpu=4, nodeSelector={"rack": "tight"}))
    wait_message(cluster, "latecomer", "room held for a replacement member of Job default/train")
    assert set(wait_pods(cluster, "train", 2).values()) == {"a", "b"}
    assert metric(berth, "berth_held_places") == 0

    # A member that succeeds needs no replacement.
    end(cluster, "Succeeded", survivor)
    assert wait_for(lambda: cluster.node_of("waiter") or cluster.node_of("latecomer")) == first[survivor]


def test_a_hold_expires_and_the_gang_says_that_it_is_short(cluster, start):
    berth = start(replacementSeconds=2)
    cluster.create(make_node("n"), make_job("train", 2, cpu=2))
    failed, _ = wait_pods(cluster, "train", 2)
    cluster.create(make_pod("waiter", cpu=2))
    end(cluster, "Failed", failed)
    cluster.wait_bound("waiter")
    (note,) = wait_for(lambda: notes(cluster, "GangShortOfMembers"))
    assert note == "Job default/train has 1 of the 2 members that it needs on nodes"
    assert (metric(berth, "berth_short_gangs"), metric(berth, "berth_held_places")) == (1, 0)


def test_a_jobs_last_member_is_retried_alone_after_a_restart(cluster, start):
    berth = start()
    cluster.create(make_node("n"), make_job("train", 3, cpu=1))
    *others, last = wait_pods(cluster, "train", 3)
    end(cluster, "Succeeded", *others)
    berth.kill()
    end(cluster, "Failed", last)
    start()
    end(cluster, "Succeeded", *wait_pods(cluster, "train", 1))
    wait_for(lambda: cluster.api.get("batch/v1/Job", "train")["status"].get("succeeded") == 3)


def test_room_is_saved_for_a_large_gang_and_lent_to_a_pod_that_ends_in_time(cluster, start):
    berth = start(saveRoomAfterSeconds=1)
    cluster.create(make_node("a"), make_node("b"), make_node("c", cpu=1))
    cluster.create(make_pod("old", cpu=1, node="a"), make_job("large", 2, cpu=4))
    wait_for(lambda: metric(berth, "berth_held_places", reason="saved") == 2)
    cluster.create(make_pod("passer", cpu=2), make_pod("tiny", cpu=1))
    wait_message(cluster, "passer", "2 node(s) had room saved for Job default/large")
    assert cluster.wait_bound("tiny") == "c"
    cluster.create(make_pod("brief", cpu=2, activeDeadlineSeconds=600))
    # Not merely bound, or the kubelet's write could come after ours.
    wait_for(lambda: cluster.pod("brief")["status"]["phase"] == "Running", "brief to run")
    end(cluster, "Succeeded", "old", "brief")
    wait_pods(cluster, "large", 2)
    assert (cluster.node_of("passer"), metric(berth, "berth_held_places")) == (None, 0)


def test_a_preference_that_cannot_be_met_takes_the_fewest_racks(cluster, start):
    start(topologyLevels=["block", "rack"])
    sizes = {("x", "1"): 3, ("y", "1"): 3, ("y", "2"): 2, ("y", "3"): 1}
    cluster.create(
        *(make_node(b + r, cpu=cpu, labels={"block": b, "rack": r}) for (b, r), cpu in sizes.items())
    )
    cluster.create(make_job("strict", 4, cpu=1, annotations={REQUIRED_TOPOLOGY: "rack"}))
    for name in wait_pods(cluster, "strict", 4, "Pending"):
        wait_message(cluster, name, "rack")
    cluster.create(make_job("loose", 5, cpu=1, annotations={PREFERRED_TOPOLOGY: "rack"}))
    assert Counter(wait_pods(cluster, "loose", 5).values()) == {"y1": 3, "y2": 2}


@pytest.fixture
def volcano(cluster):
    cluster.kubectl("apply", "-f", VOLCANO_CRD)
    cluster.plane.wait_for_crds()
    yield
    cluster.kubectl("delete", "-f", VOLCANO_CRD)


def test_volcanos_pod_group_makes_a_gang_and_has_its_phase_kept(cluster, volcano, start):
    def status(name):
        return cluster.api.get(VOLCANO_POD_GROUP, name).get("status", {})

    def wait_phase(phase):
        wait_for(lambda: status("train").get("phase") == phase, f"the phase {phase}")

    start()
    cluster.create(make_volcano_group("theirs", 1), make_volcano_group("train", 2, queue="berth"))
    # Some operators wait for this before they make any pod.
    wait_phase("Inqueue")
    job = make_job("train", 2, cpu=4)
    job["spec"]["template"]["metadata"]["annotations"] = {VOLCANO_GROUP: "train"}
    cluster.create(make_node("a"), job)
    for name in wait_pods(cluster, "train", 2, "Pending"):
        wait_message(cluster, name, "PodGroup default/train: 1 of 2 fit")
    cluster.create(make_node("b"))
    running = wait_pods(cluster, "train", 2)
    wait_phase("Running")
    end(cluster, "Succeeded", *running)
    wait_phase("Completed")
    assert (status("train")["succeeded"], status("theirs")) == (2, {})
