"""Renders a ClusterStatus as text. The default fits about one screen; `wide` omits nothing."""

from collections.abc import Sequence

from scheduler.explain.causes.codes import CauseCode
from scheduler.explain.cluster_status import ClusterStatus
from scheduler.explain.pending_workloads import PendingWorkload
from scheduler.explain.render.gangs import format_gang_state
from scheduler.explain.render.text import TextPage, format_count, format_names
from scheduler.manifests.schedulers import Scheduler
from scheduler.model.quantity import format_amount
from scheduler.plugins.shared.wording import resource_name
from scheduler.simulation.queries.pools import Pool, PoolCapacity
from scheduler.simulation.queries.quotas import Team

_MAX_WORKLOADS = 6
_MAX_ROWS = 5
_CAUSE_LABELS = {
    CauseCode.NO_SCHEDULER: "no scheduler",
    CauseCode.NO_LEADER: "no leader",
    CauseCode.GANG_IGNORED: "gang ignored",
    CauseCode.ERROR: "error",
    CauseCode.DEFERRED: "deferred",
    CauseCode.GANG_INCOMPLETE: "gang incomplete",
    CauseCode.NO_FEASIBLE_NODE: "no suitable node",
    CauseCode.NO_CAPACITY: "no room",
    CauseCode.PROVISIONING: "waits for a volume",
    CauseCode.OVER_QUOTA: "at its team's max",
    CauseCode.PREEMPTING: "preempting",
    CauseCode.FITS: "would fit",
    CauseCode.GATED: "gated",
}


def write_status(page: TextPage, status: ClusterStatus, *, wide: bool) -> None:
    page.add_text(format_headline(status))
    for warning in status.warnings:
        page.add_text(warning, label="Warning: ")
    if status.schedulers:
        page.add_heading("Schedulers")
    for scheduler in _truncate_items(status.schedulers, _MAX_ROWS, wide):
        page.add_text(
            _format_leadership(scheduler),
            2,
            label=f"{format_names(scheduler.names or [scheduler.source], 30)}: ",
        )
    _write_omitted_count(page, status.schedulers, _MAX_ROWS, wide, "scheduler")
    _write_pending(page, status.waiting, wide)
    if status.partial_gangs or status.holds:
        page.add_heading("Partial gangs and held room")
    lines = [f"{gang.title}: {format_gang_state(gang)}." for gang in status.partial_gangs]
    lines += (
        f"Room is {h.reason}" + (f" on {format_names(h.nodes, 40)}." if h.nodes else ".")
        for h in status.holds
    )
    for line in _truncate_items(lines, _MAX_ROWS, wide):
        page.add_text(line, 2)
    _write_omitted_count(page, lines, _MAX_ROWS, wide, "line")
    _write_teams(page, status, wide)
    if status.pools:
        page.add_heading("Pools")
    for pool in _truncate_items(status.pools, _MAX_ROWS, wide):
        _write_pool(page, pool, wide)
    _write_omitted_count(page, status.pools, _MAX_ROWS, wide, "pool")
    page.add_notes(status.notes)


def format_headline(status: ClusterStatus) -> str:
    size = f"{format_count(status.pods, 'pod')} on {format_count(status.nodes, 'node')}"
    problems = []
    if leaderless := sum(each.state == "noLeader" for each in status.schedulers):
        problems.append(f"{format_count(leaderless, 'scheduler')} without a leader")
    if status.waiting_pods:
        workloads = len({(each.namespace, each.kind, each.name) for each in status.waiting})
        problems.append(
            f"{format_count(status.waiting_pods, 'pod')} waiting in {format_count(workloads, 'workload')}"
        )
    if status.partial_gangs:
        problems.append(f"{format_count(len(status.partial_gangs), 'gang')} short of members")
    return f"{', '.join(problems) or 'No pod is waiting'}; {size}."


def format_capacity(resource: str, supply: PoolCapacity) -> str:
    total, free, usable, largest = (
        format_amount(resource, amount)
        for amount in (supply.total, supply.free, supply.usable, supply.largest)
    )
    noun = "GPUs" if resource.endswith("/gpu") else resource_name(resource)
    if not supply.free:
        return f"none of {total} {noun} free"
    if not supply.usable:
        return f"{free} of {total} {noun} free, all on nodes that can take no pod"
    part = f", {usable} of them usable" if usable != free else ""
    return f"{free} of {total} {noun} free{part}; the largest pod that fits takes {largest}"


def format_age(seconds: int) -> str:
    for size, unit in ((86400, "d"), (3600, "h"), (60, "m")):
        if seconds >= 2 * size:
            return f"{seconds // size}{unit}"
    return f"{seconds}s"


def _format_leadership(scheduler: Scheduler) -> str:
    if scheduler.state == "leading":
        return f"led by {scheduler.leader} ({scheduler.source})"
    state = "NO LEADER" if scheduler.state == "noLeader" else "leader unknown"
    return f"{state} ({scheduler.source}): {scheduler.detail}"


def _write_pending(page: TextPage, waiting: list[PendingWorkload], wide: bool) -> None:
    if waiting:
        page.add_heading("Waiting")
    for workload in _truncate_items(waiting, _MAX_WORKLOADS, wide):
        count = (
            ""
            if workload.kind == "Pod"
            else f"{workload.pods:,} of {format_count(workload.replicas, 'pod')}, "
        )
        age = "" if workload.age_seconds is None else f"{format_age(workload.age_seconds)}, "
        title = f"{workload.kind} {workload.namespace}/{workload.name}"
        page.add_text(f"{title}: {count}{age}{_CAUSE_LABELS[workload.cause]}", 2)
        page.add_text(
            f"Nearest is {workload.nearest}" if workload.nearest and not wide else workload.message, 4
        )
        if wide:
            page.add_text(workload.nearest, 4, label="Nearest is ")
        page.add_text(workload.remedy or "", 4, label="Try: ")
    if not wide and (rest := waiting[_MAX_WORKLOADS:]):
        by_cause: dict[str, int] = {}
        for workload in rest:
            by_cause[_CAUSE_LABELS[workload.cause]] = (
                by_cause.get(_CAUSE_LABELS[workload.cause], 0) + workload.pods
            )
        causes = ", ".join(f"{pods:,} {cause}" for cause, pods in by_cause.items())
        page.add_text(
            f"And {format_count(sum(by_cause.values()), 'more pod')}: {causes}. -o wide lists them.", 2
        )


def _write_teams(page: TextPage, status: ClusterStatus, wide: bool) -> None:
    if not status.teams:
        return
    waits = status.waiting_by_namespace
    teams = sorted(status.teams, key=lambda t: (not t.problems, not waits.get(t.namespace), -t.share))
    page.add_heading("Teams")
    rows = [
        row
        for team in _truncate_items(teams, _MAX_ROWS, wide)
        for row in _make_team_rows(team, waits.get(team.namespace, 0))
    ]
    header = "TEAM", "RESOURCE", "USED", "MIN", "MAX", "BORROWED", "WAITING"
    page.add_table([header, *rows], right=range(2, 7), wide=wide)
    _write_omitted_count(page, teams, _MAX_ROWS, wide, "team")
    problems = [problem for team in teams for problem in team.problems]
    for problem in _truncate_items(problems, 2, wide):
        page.add_text(problem, 2, label="- ")
    _write_omitted_count(page, problems, 2, wide, "problem")


def _make_team_rows(team: Team, waiting: int) -> list[tuple[object, ...]]:
    rows: list[tuple[object, ...]] = []
    for name, limits in team.resources.items():
        borrowed = None if limits.min is None else max(limits.used - limits.min, 0)
        amounts = (limits.used, limits.min, limits.max, borrowed)
        cells = ("-" if each is None else format_amount(name, each) for each in amounts)
        rows.append(("" if rows else team.namespace, name, *cells, "" if rows else waiting))
    return rows


def _write_pool(page: TextPage, pool: Pool, wide: bool) -> None:
    closed = f", {pool.closed:,} cordoned or not ready" if pool.closed else ""
    page.add_text(f"{pool.name}: {format_count(pool.nodes, 'node')}{closed}", 2)
    scarce = [name for name in pool.resources if name not in ("cpu", "memory")]
    for name in pool.resources if wide or not scarce else scarce:
        page.add_text(format_capacity(name, pool.resources[name]), 4)


def _truncate_items[T](items: Sequence[T], most: int, wide: bool) -> Sequence[T]:
    return items if wide else items[:most]


def _write_omitted_count(page: TextPage, items: Sequence[object], most: int, wide: bool, noun: str) -> None:
    if not wide and len(items) > most:
        page.add_text(f"And {format_count(len(items) - most, f'more {noun}')}.", 2)
