"""The files and the command in docs/writing-plugins.md do what the page says."""

import re
import runpy
import shlex
import sys
from pathlib import Path

import pytest
import yaml

from scheduler import Reject, node_filter
from scheduler.cli import main
from scheduler.testing import place
from tests.support import make_node, make_pod

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs" / "writing-plugins.md").read_text()


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    for text, name in re.findall(r"```\w+\n(# (\w+\.\w+)\n.*?)```", PAGE, re.DOTALL):
        (tmp_path / name).write_text(text)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    yield
    sys.modules.pop("team_plugins", None)


def test_its_test_passes():
    runpy.run_path("test_team_plugins.py")["test_green_goes_first_and_no_node_takes_two"]()


def test_its_command_runs(capsys):
    assert main(shlex.split(re.search(r"^berth (simulate .*)", PAGE, re.MULTILINE)[1])) == 1
    assert "2 node(s) had enough pods of the team" in capsys.readouterr().out


def test_its_array_plugin_keeps_a_tenth_free():
    pods = make_pod("fits", memory="9Gi"), make_pod("tight", memory="1Mi")
    Path("full.yaml").write_text(yaml.safe_dump_all([make_node("n", memory="10Gi"), *pods]))
    result = place("full.yaml", plugins=[runpy.run_path("headroom.py")["Headroom"]])
    assert result.nodes == {"default/fits": "n"}
    assert "1 node(s) would have under 10% of their memory free" in result.pending["default/tight"]


def test_a_profiles_own_multi_point_leaves_the_plugin_enabled():
    profile = {"plugins": {"multiPoint": {"disabled": [{"name": "ImageLocality"}]}}}
    never = node_filter("Never")(lambda pod, node: Reject("no"))
    result = place("cluster.yaml", plugins=[never], profile=profile)
    assert (len(result.nodes), len(result.pending)) == (0, 3)


def test_simulated_pods_start_so_that_start_limit_lets_the_next_through():
    plugin = runpy.run_path(ROOT / "deploy" / "examples" / "plugins" / "start_limit.py")["StartLimit"]
    profile = {"pluginConfig": [{"name": "StartLimit", "args": {"maxStarting": 1}}]}
    assert len(place("cluster.yaml", plugins=[plugin], profile=profile).nodes) == 3


def test_the_gang_example_is_simulated_whole():
    Path("small.yaml").write_text(yaml.safe_dump(make_node("n", cpu=3)))
    result = place("small.yaml", ROOT / "deploy" / "examples" / "gangs")
    assert not result.nodes
    assert ["3 of 4 fit" in message for message in result.pending.values()] == [True] * 4
