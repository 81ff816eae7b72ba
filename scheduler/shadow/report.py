"""Renders ShadowResults as text."""

import msgspec

from scheduler.explain.render.cluster_status import format_age
from scheduler.explain.render.text import TextPage, format_count
from scheduler.shadow.results import ShadowResults

_MAX_DISAGREEMENTS = 20
_RANKS = "the only one", "the best, or tied", "in the top tenth", "in the top half", "in the lower half"


def format_progress(results: ShadowResults) -> str:
    counts = results.decisions
    return (
        f"{format_age(int(results.seconds))}: {format_count(results.pods, 'pod')}, {counts.agreed:,} agreed, "
        f"{counts.unclear:,} unclear, {counts.disagreed:,} disagreed"
    )


def write_report(page: TextPage, results: ShadowResults, *, wide: bool) -> None:
    page.add_warnings(results.warnings)
    page.add_text(_format_headline(results))
    if results.by_scheduler:
        page.add_heading("Decisions")
        rows = [(name, *msgspec.structs.astuple(each)) for name, each in sorted(results.by_scheduler.items())]
        header = "SCHEDULER", "BOUND", "REFUSED", "AGREED", "UNCLEAR", "DISAGREED"
        page.add_table([header, *rows], right=range(1, 6), wide=wide)
    if results.decisions.unclear:
        page.add_text(
            "Unclear: a change at about the same time, such as a bind in flight, may explain it.", 2
        )
    if results.disagreements:
        page.add_heading("Disagreements")
    for each in results.disagreements if wide else results.disagreements[:_MAX_DISAGREEMENTS]:
        page.add_text(
            f"Pod {each.namespace}/{each.name} of {each.scheduler_name} was {each.message}", 2, label="- "
        )
    if not wide and len(results.disagreements) > _MAX_DISAGREEMENTS:
        page.add_text(f"And {len(results.disagreements) - _MAX_DISAGREEMENTS:,} more. -o wide lists them.", 2)
    if total := sum(ranks := msgspec.structs.astuple(results.ranks)):
        page.add_heading("Among the nodes that fit, Berth ranks the chosen one as")
        shares = zip(_RANKS, ranks, strict=True)
        page.add_table([(name, f"{n:,}", f"{n / total:.0%}") for name, n in shares if n], right=(1, 2))
        page.add_text("A lower rank is no disagreement: kube-scheduler scores only a sample of the nodes.", 2)
    unjudged = (
        f"Not judged: {format_count(results.not_judged, 'pod')} first seen on a node, having been made with "
        "spec.nodeName or bound while the watch was broken."
    )
    page.add_notes([unjudged] * bool(results.not_judged) + results.notes)


def _format_headline(results: ShadowResults) -> str:
    counts, span = results.decisions, format_age(round(results.seconds))
    if not results.pods:
        return f"No pod was bound or refused in {span}."
    found = format_count(counts.disagreed, "disagreement") if counts.disagreed else "No disagreement"
    decisions = format_count(counts.bound + counts.refused, "decision")
    pods = format_count(results.pods, "pod")
    return f"{found} in {span}. Berth agrees with {counts.agreed:,} of {decisions} on {pods}."
