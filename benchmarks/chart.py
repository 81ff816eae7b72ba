"""The README's chart: the medians of CPU per pod and of the rate, side by side."""

from html import escape

from benchmarks.observe import BenchError
from benchmarks.results import figure
from benchmarks.scenarios import BERTH, KUBE_SCHEDULER

_SHOWN = ("lifelike", "plain", "spread", "anti-affinity", "varied", "deployments", "volumes")
# Mid tones, which have about 4:1 contrast against both white and near-black.
_INK = "#757d87"
_SERIES = ((BERTH, "Berth", "#2f81f7"), (KUBE_SCHEDULER, KUBE_SCHEDULER, "#c26a1b"))
_PANELS = (
    ("cpu_ms", "CPU ms per pod (less is better)", ".2f", 270),
    ("pods_per_s", "Pods per second (more is better)", ",.0f", 560),
)
_WIDTH, _TOP, _ROW, _BAR, _LONGEST = 840, 36, 42, 14, 220


def _text(x, y, text, extra="", colour=_INK):
    return f'<text x="{x:.0f}" y="{y}" fill="{colour}"{extra}>{escape(text)}</text>'


def _bar(x, y, width, colour):
    return f'<rect x="{x}" y="{y}" width="{max(width, 1):.1f}" height="{_BAR}" rx="2" fill="{colour}"/>'


def chart(results):
    names = [n for n in _SHOWN if all(figure(results, n, who, "pods") for who, _, _ in _SERIES)]
    if not names:
        raise BenchError(f"a chart needs runs of both schedulers in one of: {', '.join(_SHOWN)}")
    parts = [
        _text(258, _TOP + row * _ROW + 19, results["scenarios"][name]["title"], ' text-anchor="end"')
        for row, name in enumerate(names)
    ]
    for key, title, form, x in _PANELS:
        parts.append(_text(x, 20, title, ' font-weight="bold"'))
        most = max(figure(results, name, who, key).median for name in names for who, _, _ in _SERIES) or 1
        for row, name in enumerate(names):
            for i, (who, _, colour) in enumerate(_SERIES):
                value, y = figure(results, name, who, key).median, _TOP + row * _ROW + i * (_BAR + 2)
                width = _LONGEST * value / most
                parts += [
                    _bar(x, y, width, colour),
                    _text(x + width + 6, y + 12, f"{value:{form}}", "", colour),
                ]
    y = _TOP + len(names) * _ROW + 4
    for x, (_, label, colour) in zip((40, 125), _SERIES, strict=True):
        parts += [_bar(x, y, _BAR, colour), _text(x + 20, y + 12, label, ' font-weight="bold"', colour)]
    sizes = sorted({results["scenarios"][name]["nodes"] for name in names})
    nodes = " or ".join(f"{size:,}" for size in sizes)
    note = f"Medians. {nodes} nodes, {results['machine']['cores']} cores shared with the API server."
    parts.append(_text(270, y + 12, note))
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{y + 24}" '
        f'viewBox="0 0 {_WIDTH} {y + 24}" role="img" font-family="Helvetica,Arial,sans-serif" font-size="13">'
    )
    title = "<title>Berth and kube-scheduler: CPU per pod, and pods per second</title>"
    return "\n".join([head, title, *parts, "</svg>\n"])
