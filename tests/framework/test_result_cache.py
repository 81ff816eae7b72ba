"""Runs of equal pods take the memo's shortest path, which must give what the kernels give."""

import random

import numpy as np
import pytest
from msgspec.structs import replace

from scheduler.config.load import build_config
from scheduler.config.schema import API_VERSION
from scheduler.engine.cycle.scheduling_cycle import Cycle
from scheduler.engine.effects import BindPod
from scheduler.engine.engine import Engine
from scheduler.engine.time_budget import TimeBudget
from scheduler.framework.result_cache import PluginResultCache
from scheduler.plugins.families import STORED
from tests.support import make_node, make_pod
from tests.support.in_process import parse_object, score_table


def engine_for(strategy):
    fit = {"name": "NodeResourcesFit", "args": {"scoringStrategy": {"type": strategy}}}
    document = {"apiVersion": API_VERSION, "kind": "KubeSchedulerConfiguration"}
    return Engine(build_config(document | {"profiles": [{"pluginConfig": [fit]}]}).profiles, STORED, seed=0)


@pytest.mark.parametrize("strategy", ["LeastAllocated", "MostAllocated"])
@pytest.mark.parametrize("seed", range(4))
def test_runs_of_replicas_get_the_same_scores_as_without_a_memo(strategy, seed, monkeypatch):
    shortcuts, step_ahead = [], PluginResultCache._step_ahead
    monkeypatch.setattr(
        PluginResultCache, "_step_ahead", lambda *args: shortcuts.append(step_ahead(*args)) or shortcuts[-1]
    )
    rng, engine, placed = random.Random(seed), engine_for(strategy), []

    def set_node():
        size = {"cpu": rng.choice(["2", "4", "7"]), "memory": rng.choice(["4Gi", "9Gi"])}
        node = parse_object(make_node(f"n{rng.randrange(60)}", **size))
        engine.upsert(node, 0)
        return node

    for _ in range(50):
        set_node()
    for i in range(400):
        if i % 50 == 0:
            requests = {"cpu": rng.choice(["300m", "1", None]), "memory": rng.choice(["700Mi", "1Gi"])}
        event = rng.random()
        if event < 0.02:
            set_node()
        elif event < 0.03:
            engine.delete(set_node(), 0)
        elif event < 0.15 and placed:
            engine.delete(placed.pop(rng.randrange(len(placed))), 0)
        pod = parse_object(make_pod(f"p{i}", **requests))
        cycle = Cycle(
            engine.cluster,
            random.Random(0),
            TimeBudget(),
            PluginResultCache(engine.cluster),
            engine._cycle.headroom,
        )
        fresh = cycle.run(pod, engine.profiles["berth"])
        memoised = engine.decide(pod)
        assert np.array_equal(memoised.feasible.numbers, fresh.feasible.numbers)
        assert score_table(memoised) == score_table(fresh)
        engine.upsert(pod, 0)
        engine.schedule_one(0)
        [effect] = engine.take_effects()
        if isinstance(effect, BindPod):
            placed.append(replace(pod, node_name=effect.node))
            engine.upsert(placed[-1], 0)
        else:
            engine.delete(pod, 0)
    assert any(shortcuts)
    assert not all(shortcuts)
