"""Replays a trace of training jobs with room saved for gangs, and without.

The trace is cluster04 of microsoft/elasticflow-traces, under the licence in `traces`, less its job IDs.
"""

import argparse
import statistics
from pathlib import Path
from typing import NamedTuple

from benchmarks.replayer import GPUS_PER_NODE, HOUR, Replay, profile, read_trace
from scheduler.plugins.gangs.coscheduling import CoschedulingArgs

TRACE = Path(__file__).parent / "traces" / "itp-cluster04.csv"


class Result(NamedTuple):
    """In hours, but for the last, which is a share of all GPU time."""

    longest_large: float
    mean_large: float
    mean_whole_node: float
    mean_small: float
    idle: float


def replay(jobs, nodes, save_after, *, deadlines=False, seed=0):
    """With `deadlines`, each job of under 25 minutes has an activeDeadlineSeconds of 30 minutes."""
    if deadlines:
        jobs = [job._replace(deadline=30 * 60) if job.duration < 25 * 60 else job for job in jobs]
    played = Replay(jobs, nodes, profile(save_after), seed=seed).play()

    def hours(is_meant):
        return [(run.start - run.job.submitted) / HOUR for run in played.runs if is_meant(run.job.gpus)] or [
            0
        ]

    large = hours(lambda gpus: gpus > GPUS_PER_NODE)
    others = hours(lambda gpus: gpus == GPUS_PER_NODE), hours(lambda gpus: gpus < GPUS_PER_NODE)
    idle = played.idle / (nodes * GPUS_PER_NODE * played.now)
    return Result(max(large), *map(statistics.mean, (large, *others)), idle)


def main():
    default = CoschedulingArgs().save_room_after_seconds
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trace", type=Path, default=TRACE)
    parser.add_argument("--nodes", type=int, default=64)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--after", type=int, nargs="+", default=[default, 24 * HOUR, 72 * HOUR], metavar="SECONDS"
    )
    options = parser.parse_args()
    jobs = read_trace(options.trace)
    print("| Room saved after | Longest wait, over 8 GPUs | Mean, over 8 | Mean, 8 | Mean, under 8 | Idle |")
    print("|---" * 6 + "|")
    results = {}
    first, *others = options.after
    for after, deadlines in ((0, False), (first, False), (first, True), *((each, False) for each in others)):
        result = results[after, deadlines] = replay(
            jobs, options.nodes, after, deadlines=deadlines, seed=options.seed
        )
        policy = f"{after / HOUR:g} h{', with deadlines' * deadlines}" if after else "Never"
        waits = " | ".join(f"{hours:.1f} h" for hours in result[:-1])
        print(f"| {policy} | {waits} | {result.idle:.1%} |", flush=True)
    never, saved = results[0, False], results[first, False]
    ratio, points = saved.longest_large / never.longest_large, 100 * (saved.idle - never.idle)
    print(f"\nLongest wait: {ratio:.2f} of that with no room saved (target: at most 0.5)")
    print(f"GPUs idle while work waits: {points:+.1f} points (target: at most 1)")


if __name__ == "__main__":
    main()
