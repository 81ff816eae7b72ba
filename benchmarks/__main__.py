"""Runs Berth and kube-scheduler in turn, each on a fresh control plane with the same objects. Needs Linux."""

import argparse
import compileall
import itertools
import sys
import time
from pathlib import Path

import scheduler
from benchmarks import progress
from benchmarks.bystanders import measure_bystanders
from benchmarks.chart import chart
from benchmarks.engine import measure_engine
from benchmarks.flat_cost import measure_flat_cost
from benchmarks.measure import measure
from benchmarks.observe import BenchError
from benchmarks.prepare import default_cache, prepare
from benchmarks.racks import measure_racks
from benchmarks.report import report
from benchmarks.results import begin, load, machine, record, save
from benchmarks.scenarios import BERTH, ENGINE, FLAT_COST, KUBE_SCHEDULER, LIMIT, RACKS, STEPS, scenarios
from benchmarks.steps import measure_steps
from benchmarks.upkeep import measure_upkeep
from scheduler.sandbox.errors import SandboxError

_ENGINE_ALONE = {
    ENGINE: ("The engine alone", lambda args: measure_engine(args.nodes, args.pods)),
    FLAT_COST: ("The engine's cost at ten times the size", lambda args: measure_flat_cost(args.nodes)),
    RACKS: ("Choosing a rack for a gang", lambda args: measure_racks(args.nodes)),
    STEPS: ("The engine's longest steps", lambda args: measure_steps(args.nodes)),
}


def _some_of(known):
    def parse(text):
        if unknown := [name for name in text.split(",") if name not in known]:
            raise argparse.ArgumentTypeError(f"{unknown[0]!r} is not one of {', '.join(known)}")
        return text.split(",")

    return parse


def _at_least(least):
    def parse(text):
        if not text.isdecimal() or int(text) < least:
            raise argparse.ArgumentTypeError(f"must be a number, {least} or more")
        return int(text)

    return parse


def _arguments(argv):
    known, contenders = scenarios(10, 10), [BERTH, KUBE_SCHEDULER, LIMIT]
    names = [*(scenario.name for scenario in known), *_ENGINE_ALONE]
    opt_in = [scenario.name for scenario in known if scenario.opt_in]
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add(
        "--only",
        type=_some_of(names),
        help=f"some of {', '.join(names)} (default: all but {', '.join(opt_in)})",
    )
    add(
        "--contenders", type=_some_of(contenders), default=contenders, help=f"default: {','.join(contenders)}"
    )
    add("--rounds", type=_at_least(1), default=3, help="how often each is run (default: %(default)s)")
    add("--nodes", type=_at_least(10), default=5000, help="default: %(default)s")
    add(
        "--pods",
        type=_at_least(10),
        default=4000,
        help="some scenarios use a part of them (default: %(default)s)",
    )
    add("--out", type=Path, metavar="FILE", help="the results as JSON, merged with those already there")
    add("--report", action="store_true", help="print the tables for --out; runs nothing without --only")
    add("--chart", type=Path, metavar="FILE", help="draw the results as SVG")
    add("--cache", type=Path, default=default_cache(), metavar="FOLDER", help="default: %(default)s")
    add("--attach", metavar="COMMAND", help="run beside Berth: 'py-spy record -p {pid} -o {scenario}.svg'")
    args = parser.parse_args(argv)
    if args.only is None:
        args.only = [] if args.report else [name for name in names if name not in opt_in]
    if not args.only and not (args.out and args.out.is_file()):
        parser.error("--report needs --only, or --out with a file of results")
    return args


def _measure(scenario, contender, etcd_data, attach):
    if scenario.trouble:
        method, line = measure_bystanders, "{bound} of {pods} bound, longest wait {longest_wait_s:.2f} s"
    elif scenario.upkeep:
        method, line = measure_upkeep, "{cpu_per_update_ms:.3f} ms CPU per update"
    else:
        method, line = measure, "{pods_per_s:,.0f} pods/s, {cpu_ms:.2f} ms CPU per pod, {peak_mib:,.0f} MiB"
    try:
        run = method(scenario, contender, etcd_data, attach if contender == BERTH else None)
    except SandboxError as error:
        return {"problems": [str(error)]}
    progress.say(f"  {contender}: {line.format(**run)}")
    return run


def _run(args, results):
    """True if every run passed its checks. One that fails does not stop the others."""
    if results.setdefault("machine", machine()) != machine():
        raise BenchError(f"{args.out} holds results from another machine: remove it, or choose another --out")
    chosen = [scenario for scenario in scenarios(args.nodes, args.pods) if scenario.name in args.only]
    # pip and the image compile an installed Berth. A checkout may have no bytecode, and would start slowly.
    compileall.compile_dir(Path(scheduler.__file__).parent, quiet=1)
    etcd_data, passed, batch = {}, True, time.time()
    for scenario in chosen:
        etcd_data[scenario.name] = prepare(scenario.layers, args.cache)
    for number, scenario in itertools.product(range(args.rounds), chosen):
        progress.say(f"round {number + 1}/{args.rounds}, {scenario.name}: {scenario.title}")
        if number == 0:
            begin(results, scenario, batch)
        contenders = [name for name in scenario.contenders if name in args.contenders]
        # Nobody always goes first.
        for contender in reversed(contenders) if number % 2 else contenders:
            run = _measure(scenario, contender, etcd_data[scenario.name], args.attach)
            for problem in run["problems"]:
                passed = False
                progress.say(f"  {contender} FAILED: {problem}")
            record(results, scenario, number, contender, run)
            save(results, args.out)
    alone = [name for name in _ENGINE_ALONE if name in args.only and BERTH in args.contenders]
    for name in alone:
        title, measure_alone = _ENGINE_ALONE[name]
        progress.say(f"{name}: {title}")
        results[name] = measure_alone(args)
        save(results, args.out)
    return passed


def main(argv=None):
    args = _arguments(argv)
    try:
        results = load(args.out)
        passed = _run(args, results) if args.only else True
        if args.only or args.report:
            print(report(results))
        if args.chart:
            args.chart.write_text(chart(results))
    except (SandboxError, OSError) as error:
        print(f"bench: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
