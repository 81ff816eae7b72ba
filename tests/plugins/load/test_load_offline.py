"""`berth explain` and `berth simulate` with NodeMetrics among their files."""

import pytest
import yaml

from scheduler.cli import main
from tests.support import make_node, make_pod
from tests.support.engine import HEADER
from tests.support.load import load_profile, node_metrics


@pytest.fixture
def berth_on(tmp_path, capsys):
    def run(pods, *arguments):
        profile = load_profile("LoadVariationRiskBalancing", "NodeLoadFit", weight=10)
        (tmp_path / "config.yaml").write_text(yaml.safe_dump(HEADER | {"profiles": [profile]}))
        objects = [make_node(name, cpu=10) for name in ("hot", "warm", "quiet")]
        objects += [node_metrics(name, cpu=cpu) for name, cpu in {"hot": 8, "warm": 5, "quiet": 1}.items()]
        (tmp_path / "cluster.yaml").write_text(yaml.safe_dump_all([*objects, *pods]))
        main([*arguments, "-f", str(tmp_path / "cluster.yaml"), "--config", str(tmp_path / "config.yaml")])
        return capsys.readouterr().out

    return run


def test_explain_gives_the_load_behind_a_refusal(berth_on):
    text = berth_on([make_pod("new", cpu="500m", node="hot"), make_pod("p", cpu=9)], "explain", "p")
    assert "needs 9 cpu, 8 in use and 500m set aside for new pods, limit 9 (90%)" in text
    assert "needs 9 cpu, 5 in use, limit 9 (90%)" in text


def test_explain_shows_the_score(berth_on):
    assert "LoadVariationRiskBalancing" in berth_on([make_pod("p", cpu=1)], "explain", "p")


def test_simulate_counts_the_pods_that_it_places(berth_on):
    # There is room for 0, 2 and 4 of them.
    text = berth_on([make_pod(f"p{i}", cpu=2) for i in range(7)], "simulate")
    assert "Placed 6 of 7 pods" in text
    assert "3 node(s) had too much cpu in use" in " ".join(text.split())
