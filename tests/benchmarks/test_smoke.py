"""The benchmark still runs. Nothing here depends on how fast."""

import asyncio
import json
import shlex
import subprocess
from pathlib import Path

import pytest

from benchmarks import packing, replay_teams
from benchmarks.__main__ import _arguments, main
from benchmarks.replay import TRACE, replay
from benchmarks.replayer import HOUR, Job, read_trace
from benchmarks.results import figure, ratio
from benchmarks.traffic import _repeat
from benchmarks.verify import Placed, a_large_gpu_each


def test_make_bench_runs_the_default_scenarios():
    commands = subprocess.check_output(
        ["make", "--dry-run", "bench"], cwd=Path(__file__).parents[2], text=True
    )
    args = _arguments(shlex.split(commands.partition("-m benchmarks")[2].partition("\n")[0]))
    assert {"lifelike", "plain", "varied", "engine"} <= set(args.only)
    assert "huge" not in args.only


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    """Runs one round on 20 nodes. The runs share their etcd data."""
    cache = tmp_path_factory.mktemp("bench")

    def run(name, *flags):
        sizes = ["--rounds=1", "--nodes=20", "--pods=20", f"--cache={cache}"]
        return main([f"--only={name}", "--contenders=berth", *sizes, *flags])

    return run


@pytest.mark.control_plane
def test_a_tiny_run_is_verified_and_reported(tiny, tmp_path, capsys):
    out = tmp_path / "results.json"
    assert tiny("churn", f"--out={out}") == 0
    (runs,) = json.loads(out.read_text())["scenarios"]["churn"]["rounds"]
    assert (runs["berth"]["pods"], runs["berth"]["events"], runs["berth"]["problems"]) == (20, 20, [])

    printed = capsys.readouterr().out
    assert "| Churn | 20 | berth |" in printed
    assert main(["--report", f"--out={out}"]) == 0
    assert capsys.readouterr().out == printed


@pytest.mark.control_plane
@pytest.mark.parametrize(
    ("name", "row"),
    [
        ("gang", "| One gang of 5 | 20 | berth |"),
        ("devices", "| A GPU each, of 16 | 2 | berth |"),
        ("packing", "| GPU pods of 100 shapes, packed | 20 | berth |"),
        ("quotas", "| Plain pods of 5 teams with quotas | 20 | berth |"),
        ("terms-100", "| A pod with 100 anti-affinity terms | Longest wait (s) |"),
        ("start-up", "| Lifelike pods, from creation to Ready | 8 | berth |"),
        ("heartbeats", "| Nodes' heartbeats | 2 | berth |"),
        ("far", "| Lifelike pods, 100 ms away | 2 | berth |"),
    ],
)
def test_a_tiny_run_of_each_kind_is_verified(tiny, capsys, name, row):
    assert tiny(name) == 0
    assert row in capsys.readouterr().out


def test_a_ratio_is_taken_in_each_round_and_a_failed_run_is_left_out():
    def runs(ours, theirs, *problems):
        return {"berth": {"cpu_ms": ours, "problems": problems}, "kube-scheduler": {"cpu_ms": theirs}}

    rounds = [runs(1, 10), runs(2, 4), runs(3, 15), runs(0, 20, "overfilled")]
    results = {"scenarios": {"plain": {"rounds": rounds}}}

    assert ratio(results, "cpu_ms", ("plain", "berth"), ("plain", "kube-scheduler")) == (0.2, 0.1, 0.5)
    assert f"{figure(results, 'plain', 'berth', 'cpu_ms'):.1f}" == "2.0 (1.0 to 3.0)"


@pytest.mark.parametrize(("batch", "expected"), [(1, (2, 2, 2)), (2, None)])
def test_scenarios_are_compared_only_if_they_were_run_in_turn(batch, expected):
    plain = {"batch": 1, "rounds": [{"berth": {"cpu_ms": 1}}]}
    quotas = {"batch": batch, "rounds": [{"berth": {"cpu_ms": 2}}]}
    results = {"scenarios": {"plain": plain, "quotas": quotas}}

    assert ratio(results, "cpu_ms", ("quotas", "berth"), ("plain", "berth")) == expected


def test_a_gpu_that_is_given_twice_or_does_not_suit_fails_the_run():
    def holder(name, node, pool, gpu, user=None):
        allocation = {"devices": {"results": [{"pool": pool, "device": gpu}]}}
        status = {"allocation": allocation, "reservedFor": [{"uid": user or name}]}
        return Placed({}, node, None, name, [{"metadata": {"name": name}, "status": status}])

    def problems(*second):
        return len(list(a_large_gpu_each([holder("a", "node-0", "node-0", "gpu-0"), holder("b", *second)])))

    assert problems("node-0", "node-0", "gpu-1") == 0
    assert problems("node-0", "node-0", "gpu-0") == 1
    assert problems("node-1", "node-1", "gpu-0") == 1
    assert problems("node-0", "node-2", "gpu-0") == 1
    assert problems("node-0", "node-0", "gpu-1", "a stranger") == 1


@pytest.mark.control_plane
def test_refused_churn_fails_the_run_with_the_api_servers_answer(tiny, capsys, monkeypatch):
    monkeypatch.setattr("benchmarks.traffic.CHURN_PREFIX", "Not_A_Name")

    assert tiny("churn", "--pods=200") == 1
    printed = capsys.readouterr().err
    assert "berth FAILED: traffic: " in printed
    assert "Not_A_Name" in printed


def test_churn_goes_on_while_earlier_requests_are_unanswered():
    async def first_steps():
        started = asyncio.Queue()

        async def unanswered(writer, i, nodes):
            started.put_nowait(i)
            await asyncio.Future()

        churner = asyncio.create_task(_repeat(unanswered, 0.001, None, 1))
        steps = [await asyncio.wait_for(started.get(), 30) for _ in range(3)]
        churner.cancel()
        return steps

    assert asyncio.run(first_steps()) == [0, 1, 2]


def test_racks_are_reported(capsys):
    assert main(["--only=racks", "--nodes=100"]) == 0
    assert "| One rack, required | 100 | 5 | 2 |" in capsys.readouterr().out


def test_in_a_short_replay_saved_room_lets_the_large_job_in():
    """Two nodes are never empty at once, as each small job starts before the last ends."""
    jobs = sorted([Job(10, HOUR, 16), *(Job(i * HOUR, 2 * HOUR, 1) for i in range(20))])
    assert replay(jobs, 2, 0).longest_large > 20
    assert replay(jobs, 2, HOUR).longest_large < 3
    assert len(read_trace(TRACE)) == 15_802


def test_in_a_short_replay_a_team_borrows_and_its_newest_job_is_reclaimed(tmp_path, capsys):
    header = "submission_time,duration,num_gpu\n"
    (tmp_path / "a.csv").write_text(f"{header}0,{4 * HOUR},8\n1,{4 * HOUR},8\n")
    (tmp_path / "b.csv").write_text(f"{header}{HOUR},{HOUR},8\n{10 * HOUR},{HOUR},1\n")
    replay_teams.main([str(tmp_path)])
    printed = capsys.readouterr().out
    assert "| Quotas | 45.0% | 0.5 h | 1 | 8 (11.0%) |" in printed
    assert "| a | 8 | 2.00 (4.0) | 0.00 (0.0) | 1.00 (2.0) |" in printed
    assert "| b | 8 | 0.00 (0.0) | 1.50 (3.0) | 0.00 (0.0) |" in printed


@pytest.mark.parametrize("mode", [(), pytest.param(("--live",), marks=pytest.mark.control_plane)])
def test_a_tiny_trace_is_packed(tmp_path, capsys, mode):
    (tmp_path / packing.NODES).write_text("cpu_milli,memory_mib,gpu\n" + "8000,8192,2\n" * 2)
    (tmp_path / packing.PODS).write_text("cpu_milli,memory_mib,num_gpu\n" + "1000,1024,1\n" * 6)
    assert packing.main([str(tmp_path), "--seeds=1", *mode]) == 0
    printed = capsys.readouterr().out
    assert "gpu-packing | 100.00% | 0 | 1 of 1 |" in printed
    assert f"{packing.UPSTREAM_BEST} | 100.00% | 0 | 1 of 1 |" in printed
