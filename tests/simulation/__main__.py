"""Runs many seeds in parallel, or prints the history of one. The exit code is 1 if any has a violation."""

import argparse
import os
import sys
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

from tests.simulation.simulation import run_simulation, run_without_history

_PROGRESS_INTERVAL = 1000


def print_history(seed):
    result = run_simulation(seed)
    for virtual_time, source, *details in result.history:
        if source == "store" and (manifest := details.pop()):
            details += [manifest["spec"].get("nodeName", ""), manifest.get("status", "")]
            details.append("terminating" if "deletionTimestamp" in manifest["metadata"] else "")
        elif source == "store":
            details.append("deleted")
        print(f"{virtual_time:.4f}", source, *details)
    print(*result.violations, f"digest {result.compute_digest()}", sep="\n")
    return bool(result.violations)


def run_seeds(seeds, job_count):
    counts, failure_count, start_time = Counter(), 0, time.monotonic()
    with ProcessPoolExecutor(job_count) as pool:
        for done_count, result in enumerate(pool.map(run_without_history, seeds, chunksize=10), 1):
            counts += result.counts
            if result.violations:
                failure_count += 1
                print(f"seed {result.seed}: {result.violations[0]}", flush=True)
            if done_count % _PROGRESS_INTERVAL == 0 or done_count == len(seeds):
                seconds = time.monotonic() - start_time
                print(f"{done_count} seeds in {seconds:.0f} s, {failure_count} failed", flush=True)
    print(", ".join(f"{name} {count}" for name, count in counts.most_common()))
    return failure_count > 0


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.simulation", description=__doc__)
    parser.add_argument("--seed", type=int, default=1, help="the first seed")
    parser.add_argument("--seeds", type=int, default=1, help="the number of seeds")
    parser.add_argument("--jobs", type=int, default=os.process_cpu_count(), help="the number of processes")
    parser.add_argument("--history", action="store_true", help="print the history of the first seed")
    args = parser.parse_args()
    if args.history:
        return print_history(args.seed)
    return run_seeds(range(args.seed, args.seed + args.seeds), args.jobs)


if __name__ == "__main__":
    sys.exit(main())
