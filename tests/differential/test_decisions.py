"""Berth's engine against the real kube-scheduler, on the same objects and the same configuration.

`make differential DECISIONS=5000` runs more; `make differential SEED=17 DECISIONS=50` repeats cluster 17.
"""

import json

import pytest

from scheduler.config.load import load_config
from scheduler.engine.engine import Engine
from scheduler.plugins.families import STORED
from tests.differential.berth import report, verdict_of
from tests.differential.later_fixes import with_selectors_emptied
from tests.differential.oracle import Deleted, Judged, Stored, play
from tests.differential.profiles import PROFILES, configuration
from tests.differential.scenario import generate
from tests.differential.verdict import differences
from tests.support.in_process import parse_object

DECISIONS_PER_CLUSTER = 50


def pytest_generate_tests(metafunc):
    first, total = metafunc.config.getoption("seed"), metafunc.config.getoption("decisions")
    sizes = [min(left, DECISIONS_PER_CLUSTER) for left in range(total, 0, -DECISIONS_PER_CLUSTER)]
    metafunc.parametrize(("seed", "decisions"), list(enumerate(sizes, start=first)))


def test_berth_decides_as_kube_scheduler_does(shared_cluster, tmp_path, seed, decisions):
    config = configuration(PROFILES)
    (tmp_path / "config.json").write_text(json.dumps(config))
    # One engine for the whole history, so that what it remembers between decisions is tested too.
    engine = Engine(load_config(tmp_path / "config.json").profiles, STORED, seed=0)

    scenario = generate(seed, decisions, volumes=seed % 4 in (2, 0), preemption=seed % 4 in (3, 0))
    compared, reports = 0, []
    for event in play(shared_cluster, scenario, config):
        match event:
            case Stored(obj):
                engine.upsert(parse_object(obj), now=0.0)
            case Deleted(obj):
                engine.delete(parse_object(obj), now=0.0)
            case Judged(pod, expected):
                compared += 1
                pod = with_selectors_emptied(pod)
                if lines := differences(expected, verdict_of(engine.decide(parse_object(pod)))):
                    reports.append(report(pod, lines))

    assert compared == decisions
    if reports:
        heading = f"seed {seed}: Berth departs from kube-scheduler on {len(reports)} of {decisions} pods"
        pytest.fail("\n\n".join([heading, *reports]), pytrace=False)
