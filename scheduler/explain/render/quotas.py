"""Teams and their quotas, for explanations, simulations and capacity counts."""

from collections.abc import Sequence
from typing import Any

from scheduler.explain.quotas import QuotaExplanation
from scheduler.explain.render.text import TextPage, format_count, format_names
from scheduler.explain.suggestions.quota_steps import format_amounts
from scheduler.model.quantity import format_amount
from scheduler.plugins.shared.wording import amounts, resource_name
from scheduler.simulation.queries.quotas import Team
from scheduler.simulation.quota_outcomes import TeamOutcome

_MAX_ROWS = 20
_STATUS_LABELS = {
    "critical": "system-critical",
    "entitled": "entitled",
    "borrowing": "borrowing",
    "uncounted": "asks for nothing guaranteed",
    "noQuota": "has no quota",
}
_STATUS_DESCRIPTIONS = {
    "critical": "is system-critical, so it goes first and may evict from any team.",
    "entitled": "is entitled: with it, the team stays within its min.",
    "uncounted": "is not entitled, since it asks for nothing that a min guarantees.",
    "incomplete": "is not entitled while it lacks members.",
}


def quota_to_json(standing: QuotaExplanation) -> dict[str, Any]:
    return {
        "team": standing.team,
        "status": standing.status,
        "asks": standing.asks,
        "overMax": bool(standing.over_max),
        "ahead": standing.ahead,
        "reclaimsFrom": standing.reclaims_from,
        "awaited": standing.awaited,
    }


def write_quota(page: TextPage, standing: QuotaExplanation, *, wide: bool) -> None:
    if standing.team is None:
        page.add_heading("Team")
        page.add_text("Its namespace has no ElasticQuota, so it has no max and no guarantee.", 2)
    else:
        write_team(page, standing.team, "", standing)
    if standing.status not in (None, "incomplete") and not standing.over_max:
        _write_fair_share_order(page, standing, wide)


def write_team(page: TextPage, team: Team, when: str, standing: QuotaExplanation | None = None) -> None:
    page.add_heading(f"Team {team.namespace}{when}, by ElasticQuota {team.namespace}/{team.quota}")
    asks = standing.asks if standing else {}
    rows = [["RESOURCE", "IN USE", *["ASKED"] * bool(asks), "MIN", "MAX"]]
    for name, each in team.resources.items():
        rows.append(
            [name, *_format_cells(name, each.used, *([asks[name]] if asks else []), each.min, each.max)]
        )
    if team.resources:
        page.add_table(rows, right=range(1, 5))
    if standing and standing.status:
        page.add_text(_format_status(team, standing), 2)
    elif borrowed := _get_excess(team, "min"):
        page.add_text(f"The team borrows {format_amounts(borrowed)}, which other teams may reclaim.", 2)
    for problem in team.problems:
        page.add_text(f"{problem}.", 2, label="- ")


def _format_status(team: Team, standing: QuotaExplanation) -> str:
    unit = (
        f"Its gang, with {format_count(standing.pods, 'member')} to place,"
        if standing.pods > 1
        else "The pod"
    )
    if standing.status != "borrowing":
        return f"{unit} {_STATUS_DESCRIPTIONS[str(standing.status)]}"
    over = []
    for name, each in team.resources.items():
        if each.min is not None and standing.asks[name] and each.used + standing.asks[name] > each.min:
            total, least = amounts(name, each.used + standing.asks[name], each.min)
            over.append(f"{total} {resource_name(name)}, over its min of {least}")
    return f"{unit} would be borrowing: with it, the team uses {', and '.join(over)}."


def _write_fair_share_order(page: TextPage, standing: QuotaExplanation, wide: bool) -> None:
    page.add_heading("Whose turn")
    if not standing.ahead:
        page.add_text("No waiting work has an earlier turn. Among equals, priority and then age decide.", 2)
        return
    share = f" Its team's share is {_format_percent(standing.team.share)}." if standing.team else ""
    page.add_text(
        f"These are tried first: entitled work, then by the lowest share of what is borrowed.{share}", 2
    )
    shown = standing.ahead[: None if wide else _MAX_ROWS]
    rows = (
        [each.namespace, f"{each.pods:,}", _format_percent(each.share), _STATUS_LABELS[each.status]]
        for each in shown
    )
    page.add_table([["TEAM", "WAITING PODS", "SHARE", "STATUS"], *rows], right=[1, 2], wide=wide)
    if rest := len(standing.ahead) - len(shown):
        page.add_text(f"And {rest:,} more; -o wide lists all.", 2)


def write_reclaim(page: TextPage, standing: QuotaExplanation, *, wide: bool) -> None:
    if standing.awaited:
        names = format_names(standing.awaited, 10**6 if wide else 200)
        page.add_text(f"It waits for pods that are leaving already: {names}.", 2)
    for name, borrowed in standing.reclaims_from.items():
        page.add_text(f"Would reclaim from team {name}, which borrows {format_amounts(borrowed)}.", 2)


def write_outcomes(page: TextPage, teams: Sequence[TeamOutcome], title: str, *, wide: bool) -> None:
    if not teams:
        return
    shown = teams if wide else sorted(teams, key=_get_relevance_key)[:_MAX_ROWS]
    page.add_heading(title)
    rows = [["TEAM", "RESOURCE", "BEFORE", "AFTER", "MIN", "MAX"]]
    rows += (_make_usage_row(team, name) for team in shown for name in team.resources)
    # As one cell, the two names can take a line of their own. A device class's is long.
    longest = max(len(row[0]) for row in rows)
    rows = [[f"{team.ljust(longest)}  {resource}", *rest] for team, resource, *rest in rows]
    page.add_table(rows, right=range(1, 5), wide=wide)
    for team in shown:
        if sentences := _format_outcome(team):
            page.add_text(" ".join(sentences), 2, label=f"- {team.namespace}: ")
    # One that many quotas share, as when the minimums are too high, would fill the page.
    problems = [problem for team in shown for problem in team.problems]
    for problem in problems[: None if wide else _MAX_ROWS // 4]:
        page.add_text(f"{problem}.", 2, label="- ")
    hidden = {
        "more team": len(teams) - len(shown),
        "more problem": 0 if wide else len(problems) - _MAX_ROWS // 4,
    }
    if rest := [format_count(number, noun) for noun, number in hidden.items() if number > 0]:
        page.add_text(f"And {' and '.join(rest)}; -o wide lists all.", 2)


def _get_relevance_key(team: TeamOutcome) -> tuple[bool, bool]:
    return team.replaced is None, not (team.placed or team.pending or team.reclaimed or team.problems)


def _make_usage_row(team: TeamOutcome, name: str) -> list[str]:
    now = team.resources[name]
    old_min, old_max = now.min, now.max
    if team.replaced is not None:
        old_min, old_max = team.replaced.min.get(name, now.min and 0), team.replaced.max.get(name)
    before, after, *limits = _format_cells(
        name, team.used_before[name], now.used, old_min, now.min, old_max, now.max
    )
    changes = (new if old == new else f"{new} (was {old})" for old, new in (limits[:2], limits[2:]))
    return [team.namespace, name, before, after, *changes]


def _format_outcome(team: TeamOutcome) -> list[str]:
    counts = [
        f"{format_count(team.placed, 'pod')} would start" * bool(team.placed),
        f"{format_count(team.reclaimed, 'pod')} would be reclaimed" * bool(team.reclaimed),
        f"{format_count(team.over_max, 'pod')} would be stopped by its max" * bool(team.over_max),
        f"{format_count(team.pending - team.over_max, 'pod')} would wait for other reasons"
        if team.pending > team.over_max > 0
        else f"{format_count(team.pending, 'pod')} would stay Pending" * (team.pending > team.over_max),
    ]
    sentences = [f"{', '.join(filter(None, counts))}."] if any(counts) else []
    if over := _get_excess(team, "max"):
        sentences.append(f"It ends {format_amounts(over)} over its max, which alone evicts nothing.")
    if borrowed := _get_excess(team, "min"):
        sentences.append(f"It ends up borrowing {format_amounts(borrowed)}.")
    if old := team.replaced:
        if old.weight != team.weight:
            sentences.append(f"Its weight is {team.weight:g}, and was {old.weight:g}.")
        if dropped := sorted({*old.min, *old.max} - team.resources.keys()):
            sentences.append(f"Its quota no longer names {', '.join(dropped)}.")
    return sentences


def _get_excess(team: Team, field: str) -> dict[str, int]:
    limits = {name: each.min if field == "min" else each.max for name, each in team.resources.items()}
    over = {name: team.resources[name].used - limit for name, limit in limits.items() if limit is not None}
    return {name: amount for name, amount in over.items() if amount > 0}


def _format_cells(resource: str, *numbers: int | None) -> list[str]:
    return ["none" if number is None else format_amount(resource, number) for number in numbers]


def _format_percent(share: float) -> str:
    return f"{100 * share:.3g}%" if share < 10 else f"{100 * share:,.0f}%"
