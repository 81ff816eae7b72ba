"""What-ifs leave users' plugins as they found them, and finished members count offline as they do live."""

import pytest

from tests.support import make_node, make_pod
from tests.support.configs import write_config
from tests.support.gangs import make_gang, make_group, make_members

LICENCES = """
from scheduler import Plugin, Reject

class Licences(Plugin):
    name = "Licences"
    used = 0

    def pre_filter(self, pod, cluster):
        return Reject("no licence is left") if self.used >= 2 or self.used < 0 else None

    def reserve(self, pod, node, cluster):
        self.used += 1

    def unreserve(self, pod, node, cluster):
        self.used -= 1
        if pod.name == "leaky":
            raise KeyError("boom")

    def post_bind(self, pod, node, cluster):
        raise AssertionError("nothing is bound")
"""


@pytest.fixture
def explain(run, write, tmp_path):
    config = write_config(
        tmp_path, profiles=[{"plugins": {"multiPoint": {"enabled": [{"name": "Licences"}]}}}]
    )
    plugin = write(LICENCES, "licences.py")
    return lambda name, objects: run("explain", name, objects, "--plugin", plugin, *config, "-o", "json").json


def test_each_remedy_is_tried_with_the_last_ones_reservation_undone(explain):
    answer = explain(
        "p", [make_node("n", taints=["a:NoSchedule"]), make_node("small", cpu=1), make_pod("p", cpu=2)]
    )
    assert [change["steps"][0].split()[0] for change in answer["changes"]] == ["tolerate", "lower", "remove"]
    assert answer["notes"] == []


def test_a_gang_that_fits_does_not_use_up_what_it_is_asked_about(explain):
    answer = explain(
        "g-0", [make_node("n", cpu=1), make_node("m", taints=["a:NoSchedule"]), *make_gang("g", 2)]
    )
    assert ["tolerate a:NoSchedule"] in [change["steps"] for change in answer["changes"]]


def test_an_error_in_unreserve_is_a_note(explain):
    answer = explain("leaky", [make_node("n"), make_pod("leaky")])
    assert (answer["fitsOn"], answer["recomputed"]["feasible"]) == ("n", 1)
    assert [note.partition(" (")[0] for note in answer["notes"]] == [
        "running Unreserve plugin \"Licences\": KeyError: 'boom'"
    ]


def test_the_last_member_is_retried_alone_after_the_others_have_succeeded(run):
    phases = ("Succeeded", "Succeeded", "Failed")
    done = [make_members("g", 1, start=i, node="n", status={"phase": p})[0] for i, p in enumerate(phases)]
    result = run(
        "simulate", [make_node("n"), make_group("g", 3), *done, *make_members("g", 1, start=3)], "-o", "json"
    )
    assert (result.code, result.nodes) == (0, {"g-3": "n"})
