"""Plain text for a terminal or a pipe. Control characters from objects are escaped on the way in."""

import textwrap
from collections.abc import Container, Iterable, Mapping, Sequence
from typing import override

from scheduler.manifests.profiles import ProfileReference
from scheduler.model.quantity import format_amount
from scheduler.simulation.controllers.devices import AllocatedDevice
from scheduler.simulation.outcome import Usage
from scheduler.telemetry.logs import printable
from scheduler.telemetry.table import table_lines

_BAR_WIDTH = 20


def format_count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def format_names(names: Sequence[str], width: int) -> str:
    """Join as many `names` as fit in about `width` characters, and at least one."""
    shown = 1
    length = len(names[0])
    while shown < len(names) and (length := length + 2 + len(names[shown])) <= width:
        shown += 1
    return ", ".join(names[:shown]) + (f" and {len(names) - shown:,} more" if shown < len(names) else "")


def format_percent(usage: Usage) -> str:
    """Round down, so that 100% means full."""
    return f"{100 * usage.requested // usage.allocatable}%" if usage.allocatable else "-"


def format_bar(usage: Usage, width: int = _BAR_WIDTH) -> str:
    filled = min(width * usage.requested // usage.allocatable, width) if usage.allocatable else 0
    return f"[{'#' * filled}{'.' * (width - filled)}] {format_percent(usage):>4}"


def format_device_names(given: Iterable[AllocatedDevice], node: str) -> list[str]:
    """Omit the pool if it is named after `node`, and the request if there is only one."""
    given = list(given)
    several = len({(each.claim, each.request) for each in given}) > 1 or any("/" in g.request for g in given)
    return [
        ("" if each.pool == node else f"{each.pool}/") + each.device + f" ({each.request})" * several
        for each in given
    ]


class TextPage:
    def __init__(self, width: int) -> None:
        self.width = width
        self._lines: list[str] = []

    @override
    def __str__(self) -> str:
        return "\n".join(self._lines) + "\n"

    def add_heading(self, text: str) -> None:
        self._lines.append("")
        self.add_text(text)

    def add_text(self, text: str, indent: int = 0, *, label: str = "") -> None:
        """Wrap `text` at spaces only. Continuation lines are indented to the end of `label`."""
        first = " " * indent + printable(label)
        hang = len(first) if len(first) < self.width // 2 else indent + 4
        self._lines += textwrap.wrap(
            printable(text),
            self.width,
            initial_indent=first,
            subsequent_indent=" " * hang,
            break_long_words=False,
            break_on_hyphens=False,
        )

    def add_table(
        self, rows: Iterable[Sequence[object]], *, right: Container[int] = (), wide: bool = False
    ) -> None:
        """Only a `wide` table may exceed the page width."""
        self._lines += table_lines(rows, right=right, indent=2, width=None if wide else self.width)

    def add_profiles(self, used: Iterable[ProfileReference], label: str = "Profile") -> None:
        names: dict[tuple[str, str], list[str]] = {}
        for each in used:
            names.setdefault((each.profile, each.source), []).append(each.scheduler_name)
        for (profile, source), schedulers in names.items():
            others = "" if schedulers == [profile] else f", for schedulerName {', '.join(schedulers)}"
            self.add_text(f"{profile} ({source}){others}", label=f"{label}: ")

    def add_usage(self, usage: Mapping[str, Usage]) -> None:
        self.add_table(
            (
                name,
                format_bar(use),
                f"{format_amount(name, use.requested)} of {format_amount(name, use.allocatable)}",
            )
            for name, use in usage.items()
        )

    def add_device_usage(self, usage: Mapping[str, Usage]) -> None:
        if usage:
            self.add_heading("Devices in use, by driver")
            self.add_table(
                (name, format_bar(use), f"{use.requested:,} of {use.allocatable:,}")
                for name, use in usage.items()
            )

    def add_warnings(self, warnings: Sequence[str]) -> None:
        """Call this first: a warning may invalidate the result that follows it."""
        for warning in warnings:
            self.add_text(warning, label="Warning: ")
        if warnings:
            self._lines.append("")

    def add_notes(self, notes: Sequence[str]) -> None:
        if notes:
            self.add_heading("Notes")
        for note in notes:
            self.add_text(note, 2, label="- ")
