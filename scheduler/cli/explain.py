"""`berth explain`."""

import argparse
from collections.abc import Iterator
from typing import Any

from scheduler.cli.command_io import Output, Progress, add_input_flags, command, make_page, read_input
from scheduler.config.errors import ConfigError
from scheduler.explain.causes.classifier import PendingClassifier
from scheduler.explain.explanation import Explanation
from scheduler.explain.pod import collect_notes, explain_existing_pod, explain_pod
from scheduler.explain.pod_selection import PodSelector
from scheduler.explain.render import explanation
from scheduler.explain.render.text import format_names
from scheduler.manifests.cluster_snapshot import ClusterSnapshot
from scheduler.manifests.label_selector import parse_selector
from scheduler.manifests.lookup import find_pods_by_name, select_pods
from scheduler.manifests.profiles import Profiles
from scheduler.model.pod import PodInfo
from scheduler.simulation.controllers.workloads import expand_workloads
from scheduler.simulation.driver import Simulation

_MAX_EXPLAINED = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "pod", nargs="*", metavar="POD", help="NAME, KIND/NAME, KIND NAME or NAMESPACE/NAME; one or several"
    )
    parser.add_argument(
        "-l", "--selector", metavar="SELECTOR", help="the pods with these labels, one for each workload"
    )
    add_input_flags(parser)


@command
def main(args: argparse.Namespace, progress: Progress) -> tuple[Output, int]:
    if bool(args.pod) == (args.selector is not None):
        raise ConfigError("", "name a pod or a workload, or give -l" + ", but not both" * bool(args.pod))
    selector = None if args.selector is None else parse_selector(args.selector)
    given = read_input(args, progress)
    snapshot = given.snapshot
    profiles = given.load_selected_profiles()
    expand_workloads(snapshot)
    subjects = PodSelector(snapshot, profiles, args.seed)
    if selector is None:
        targets = find_pods_by_name(snapshot, args.pod, given.namespace)
    else:
        targets = subjects.group_by_workload(select_pods(snapshot, selector, given.namespace))
    is_list = selector is not None or len(targets) > 1
    # Two names may lead to one pod.
    chosen = {(pod := subjects.select_pod(named)).key: (pod, named) for named in targets}
    shown, omitted = list(chosen.values())[:_MAX_EXPLAINED], list(chosen)[_MAX_EXPLAINED:]
    results = list(
        _explain_pods(snapshot, profiles, [pod for pod, _ in shown], subjects, args.seed, progress)
    )

    page, reported = make_page(), set[str]()
    items: list[dict[str, Any]] = []
    for result, (pod, named) in zip(results, shown, strict=True):
        used, replicas = profiles.used[pod.scheduler_name], subjects.count_replicas(pod, named)
        warnings = given.list_warnings([profiles], [result.intended_scheduler or pod.scheduler_name])
        notes = collect_notes(snapshot, profiles, result)
        if args.output == "json":
            more = {"workload": replicas, "warnings": warnings}
            items.append(explanation.explanation_to_json(result, used, [*warnings, *notes]) | more)
            continue
        if result is not results[0]:
            page.add_heading("-" * 40)
        page.add_warnings([each for each in warnings if each not in reported])
        # For one member that is asked about by name, the line on its gang has the count.
        replicas = None if result.gang and len(named) == 1 else replicas
        explanation.write_explanation(page, result, used, wide=args.output == "wide", replicas=replicas)
        page.add_notes([each for each in notes if each not in reported or each in result.notes])
        reported.update(warnings, notes)
    if args.output == "json":
        return {"items": items, "omitted": omitted} if is_list else items[0], 0
    if omitted:
        names = format_names(omitted, 10**6 if args.output == "wide" else 200)
        page.add_heading(f"Only {_MAX_EXPLAINED} are explained at once. Left out: {names}.")
    return page, 0


def _explain_pods(
    snapshot: ClusterSnapshot,
    profiles: Profiles,
    pods: list[PodInfo],
    subjects: PodSelector,
    seed: int,
    progress: Progress,
) -> Iterator[Explanation]:
    """Stored pods share one simulation. A new pod needs its own, to schedule the pods ahead of it."""
    shared = None
    for pod in pods:
        progress(f"explaining {pod.key}")
        if len(pods) == 1 or subjects.is_new(pod):
            yield explain_pod(snapshot, profiles, pod, seed)
        else:
            shared = shared or PendingClassifier(snapshot, Simulation(snapshot, profiles, seed))
            yield explain_existing_pod(shared, pod)
