"""The report as one HTML page, with no script and nothing to fetch."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from html import escape
from typing import Any

from rushlight._tools.plan import text

_COLOURS = {
    "parameters": "#0072b2",
    "optimizer_state": "#009e73",
    "gradients": "#cc79a7",
    "other": "#999999",
    "activations": "#e69f00",
}  # from the steadiest to the most changeable, which is how the timeline stacks them
_WIDTH, _HEIGHT, _LEFT, _TOP, _BOTTOM = 960, 300, 84, 22, 26
_MAX_STEP_LABELS = 12
_STYLE = """
:root { color-scheme: light dark; }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 960px; margin: 2em auto; padding: 0 1em; }
h1 { font-size: 1.5em; margin-bottom: 0; } h2 { font-size: 1.2em; margin: 1.6em 0 .3em; }
h1, td, li { overflow-wrap: anywhere; }
table { border-collapse: collapse; width: 100%; margin: .8em 0; }
th, td { text-align: left; padding: .2em .6em; border-bottom: 1px solid #8884; }
.held :is(td, th):first-child { text-align: right; white-space: nowrap; width: 6.5em; }
.held td:nth-child(2) { width: 130px; }
.bar { display: flex; height: 12px; } .legend span { margin-right: 1.2em; white-space: nowrap; }
.legend i { display: inline-block; width: .8em; height: .8em; margin-right: .35em; }
.verdict { padding: .5em .8em; border-left: 4px solid #009e73; background: #8881; }
.verdict.no { border-color: #d55e00; }
svg { width: 100%; height: auto; } svg text { font-size: 12px; fill: currentColor; }
code { font-size: .9em; } .place { overflow-wrap: normal; }
"""


def _table(titles: Sequence[str], rows: Iterable[Sequence[str]], kind: str = "") -> str:
    """The cells are HTML."""
    body = "".join(f"<tr>{''.join(f'<td>{cell}</td>' for cell in row)}</tr>" for row in rows)
    head = "".join(f"<th>{title}</th>" for title in titles)
    return f'<table class="{kind}"><tr>{head}</tr>{body}</table>' if body else ""


def _code(source: str) -> str:
    return f"<code>{escape(source)}</code>"


def _location(source: dict[str, Any]) -> str:
    path = escape(text.location(source)).replace("/", "/<wbr>")
    return f'<span class="place">{path}</span>'


def _bar(row: dict[str, Any], longest: int) -> str:
    parts = "".join(
        f'<span title="{text.role_name(role)}: {text.size(row["split"][role])}" '
        f'style="width:{100 * row["split"][role] / longest:.2f}%;background:{colour}"></span>'
        for role, colour in _COLOURS.items()
    )
    return f'<div class="bar">{parts}</div>'


def _timeline(name: str, device: dict[str, Any], found: dict[str, Any]) -> str:
    peak = device["peak_bytes"]
    capacity = None if device["fits"] is None else found["gpu_memory"]
    capacity = capacity if capacity and capacity < 4 * peak else None  # or the picture is empty
    top, floor = max(peak, capacity or 0), _HEIGHT - _BOTTOM

    def x(share: float) -> float:
        return _LEFT + (_WIDTH - _LEFT - 2) * share

    def y(nbytes: int) -> float:
        return floor - (floor - _TOP) * nbytes / top

    count = len(device["timeline"]["other"])
    totals, areas = [0] * count, []
    for role, colour in _COLOURS.items():
        totals = [a + b for a, b in zip(totals, device["timeline"][role], strict=True)]
        path = "".join(f"V{y(v):.1f}H{x((at + 1) / count):.1f}" for at, v in enumerate(totals))
        title = f"<title>{text.role_name(role)}</title>"
        areas.append(f'<path d="M{_LEFT} {floor}{path}V{floor}Z" fill="{colour}">{title}</path>')
    parts = areas[::-1]
    for level in range(0, top + 1, 2 ** max(top.bit_length() - 3, 0)):
        parts += [
            f'<path d="M{_LEFT} {y(level):.1f}H{_WIDTH}" stroke="#8884"/>',
            f'<text x="{_LEFT - 6}" y="{y(level) + 4:.1f}" text-anchor="end">'
            f"{text.size(level).replace('.00', '')}</text>",
        ]
    ends = found["step_ends"]
    for number, share in list(enumerate(ends, 1))[:: len(ends) // _MAX_STEP_LABELS + 1]:
        parts += [
            f'<path d="M{x(share):.1f} {_TOP}V{floor + 18}" stroke="#888" stroke-dasharray="2 3"/>',
            f'<text x="{x(share) - 4:.1f}" y="{floor + 16}" text-anchor="end">step {number}</text>',
        ]
    if capacity:
        parts += [
            f'<path d="M{_LEFT} {y(capacity):.1f}H{_WIDTH}" stroke="#d55e00" stroke-width="2"/>',
            f'<text x="{_LEFT + 4}" y="{y(capacity) - 5:.1f}">{text.size(capacity)} limit</text>',
        ]
    at = x((totals.index(max(totals)) + 0.5) / count)
    parts.append(f'<circle cx="{at:.1f}" cy="{y(peak):.1f}" r="4" fill="currentColor"/>')
    label = f"Memory of {escape(name)} over time, with a peak of {text.size(peak)}"
    box = f"0 0 {_WIDTH} {_HEIGHT}"
    return f'<svg viewBox="{box}" role="img" aria-label="{label}">{"".join(parts)}</svg>'


def _device(name: str, device: dict[str, Any], found: dict[str, Any]) -> str:
    legend = " ".join(
        f'<span><i style="background:{_COLOURS[role]}"></i>'
        f"{text.role_name(role)} {text.size(nbytes)}</span>"
        for role, nbytes in device["split"].items()
    )
    longest = max((row["bytes"] for row in device["modules"] + device["lines"]), default=1)

    def held(row: dict[str, Any]) -> tuple[str, str]:
        return text.size(row["bytes"]), _bar(row, longest)

    modules = [(*held(row), escape(row["module"])) for row in device["modules"]]
    lines = [(*held(row), _location(row), _code(row["source"])) for row in device["lines"]]
    where = _location(device["peak_at"])
    return (
        f"<h2>{escape(name)} peaks at {text.size(device['peak_bytes'])}, in {where}</h2>"
        f'<div class="legend">{legend}</div>{_timeline(name, device, found)}'
        + _table(("at the peak", "", "module"), modules, "held")
        + _table(("at the peak", "", "made at", ""), lines, "held")
    )


def page(found: dict[str, Any]) -> str:
    title = escape(f"Plan for {found['program']}")
    parts = [f"<h1>{title}</h1><p>{escape(text.headline(found))}</p>"]
    if verdicts := text.verdicts(found):
        kind = "verdict no" if found["fits"] is False else "verdict"
        parts.append(f'<p class="{kind}">{"<br>".join(map(escape, verdicts))}</p>')
    parts += [_device(name, device, found) for name, device in found["devices"].items()]
    if found["placeholders"]:
        rows = [
            (_location(each), _code(each["source"]), escape(text.reading(each)))
            for each in found["placeholders"]
        ]
        parts += ["<h2>Placeholder values</h2>", _table(("line", "", "read by"), rows)]
    remarks = "".join(f"<li>{escape(each)}</li>" for each in text.remarks(found))
    parts.append(f"<h2>Notes</h2><ul>{remarks}</ul>")
    return (
        '<!doctype html>\n<html lang="en"><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        '<meta http-equiv="Content-Security-Policy" '
        "content=\"default-src 'none'; style-src 'unsafe-inline'\">"
        f"<title>{title}</title><style>{_STYLE}</style><body>\n{chr(10).join(parts)}\n</body></html>\n"
    )
