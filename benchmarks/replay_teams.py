"""Replays several traces as teams: in fixed partitions, in one cluster with no quotas, and sharing by quota.

Each file is a team. Its partition, which is also its min, has the nodes that its jobs would load to 90% over
the whole period, and no fewer than its largest job needs. No team has a max.
"""

import argparse
import math
import statistics
from pathlib import Path

from benchmarks.replayer import GPU, GPUS_PER_NODE, HOUR, Replay, profile, read_trace
from scheduler.plugins.gangs.coscheduling import CoschedulingArgs
from tests.support.quotas import SHARING, make_quota

_PROFILE = profile(CoschedulingArgs().save_room_after_seconds)


def partitions(teams, load):
    """Each team's nodes."""
    period = max(jobs[-1].submitted for jobs in teams.values())
    needs = {
        team: max(sum(job.gpus * job.duration for job in jobs) / period / load, *(job.gpus for job in jobs))
        for team, jobs in teams.items()
    }
    return {team: math.ceil(gpus / GPUS_PER_NODE) for team, gpus in needs.items()}


def partitioned(teams, nodes):
    return [run for team, jobs in teams.items() for run in Replay(jobs, nodes[team], _PROFILE).play().runs]


def pooled(teams, nodes):
    return Replay(_all_jobs(teams), sum(nodes.values()), _PROFILE).play().runs


def shared(teams, nodes):
    quotas = [make_quota(team, {GPU: GPUS_PER_NODE * count}) for team, count in nodes.items()]
    return Replay(_all_jobs(teams), sum(nodes.values()), _PROFILE | SHARING, *quotas).play().runs


POLICIES = {"Partitions": partitioned, "No quotas": pooled, "Quotas": shared}


def _all_jobs(teams):
    return sorted(job for jobs in teams.values() for job in jobs)


def waits(runs, team=None):
    """In hours, until the start of the run that finished. So work lost to an eviction counts as waiting."""
    finished = (run for run in runs if not run.was_evicted and team in (None, run.job.namespace))
    return sorted((run.start - run.job.submitted) / HOUR for run in finished)


def gpu_hours(runs, until=math.inf):
    return sum(run.job.gpus * max(min(run.end, until) - run.start, 0) for run in runs) / HOUR


def report(teams, nodes, results):
    period, gpus = max(jobs[-1].submitted for jobs in teams.values()), GPUS_PER_NODE * sum(nodes.values())
    yield f"{sum(map(len, teams.values()))} jobs over {period / HOUR / 24:.0f} days on {gpus} GPUs\n"
    yield "| | GPU use | Mean wait | Jobs evicted | GPU hours lost |\n" + "|---" * 5 + "|"
    for policy, runs in results.items():
        evicted, kept = ([run for run in runs if run.was_evicted is each] for each in (True, False))
        use, lost = gpu_hours(kept, period) / (gpus * period / HOUR), gpu_hours(evicted)
        mean, part = statistics.mean(waits(runs)), lost / gpu_hours(kept)
        yield f"| {policy} | {use:.1%} | {mean:.1f} h | {len(evicted)} | {lost:.0f} ({part:.1%}) |"
    yield "\nMean wait (99th percentile), in hours\n"
    yield f"| Team | Min | {' | '.join(results)} |\n" + "|---" * (2 + len(results)) + "|"
    for team in teams:
        columns = (waits(runs, team) for runs in results.values())
        cells = (f"{statistics.mean(each):.2f} ({each[int(0.99 * len(each))]:.1f})" for each in columns)
        yield f"| {team} | {GPUS_PER_NODE * nodes[team]} | {' | '.join(cells)} |"


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="with a CSV file for each team")
    parser.add_argument("--load", type=float, default=0.9)
    parser.add_argument("--only", choices=POLICIES, nargs="+", default=list(POLICIES))
    options = parser.parse_args(arguments)
    teams = {path.stem: read_trace(path, path.stem) for path in sorted(options.directory.glob("*.csv"))}
    if not teams:
        parser.error(f"{options.directory} has no CSV files")
    nodes = partitions(teams, options.load)
    results = {policy: POLICIES[policy](teams, nodes) for policy in options.only}
    print(*report(teams, nodes, results), sep="\n")


if __name__ == "__main__":
    main()
