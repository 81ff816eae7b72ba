"""Runs seeds of the simulation. `python -m tests.simulation --history --seed N` explains a failure."""

import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

from scheduler.service.effects import unconfirmed_bindings
from tests.simulation.cluster_faults import CLUSTER_FAULTS
from tests.simulation.request_faults import REQUEST_FAULTS
from tests.simulation.simulation import run_simulation
from tests.simulation.workloads import WORKLOADS

SEED_COUNT = 200
_PRINT_DIGESTS = """
import sys
from tests.simulation.simulation import run_simulation
for seed in sys.argv[1:]:
    print(seed, run_simulation(int(seed)).compute_digest())
"""


def test_no_seed_has_a_violation_and_every_fault_and_workload_occurs():
    counts, violations_by_seed = Counter(), {}
    for seed in range(1, SEED_COUNT + 1):
        result = run_simulation(seed)
        counts += result.counts
        if result.violations:
            violations_by_seed[seed] = result.violations
    assert violations_by_seed == {}
    expected_names = [
        *WORKLOADS,
        "fail_plugin",
        *(fault.__name__ for fault in [*CLUSTER_FAULTS, *REQUEST_FAULTS]),
    ]
    assert [name for name in expected_names if not counts[name]] == []
    assert counts["binds"] > 5 * SEED_COUNT
    assert counts["evictions"] > SEED_COUNT
    assert counts["leaders"] > 1.2 * SEED_COUNT


def test_overfilled_node_is_found_if_a_binding_in_doubt_frees_its_capacity(monkeypatch):
    monkeypatch.setattr(unconfirmed_bindings, "may_still_bind", lambda sent, pod: False)
    violations = (violation for seed in range(1, SEED_COUNT) for violation in run_simulation(seed).violations)
    assert any(violation.invariant == "overfilled" for violation in violations)


def compute_digests(seeds, hash_seed):
    output = subprocess.check_output(
        [sys.executable, "-c", _PRINT_DIGESTS, *map(str, seeds)],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"PYTHONHASHSEED": str(hash_seed)},
        text=True,
    )
    return dict(line.split() for line in output.splitlines())


def test_history_depends_on_neither_the_hash_seed_nor_earlier_runs():
    seeds = range(6, 14)
    digests = compute_digests(seeds, hash_seed=3)
    assert compute_digests(reversed(seeds), hash_seed=4) == digests
    assert len(set(digests.values())) == len(seeds)
    assert run_simulation(6).compute_digest() == digests["6"]
