"""Draw the README's chart from the results that `compare.py --json FILE` saves."""

import argparse
import io
import json
import math
import statistics
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator
from PIL import Image

# Label, marker and colour. The markers differ so that the chart can be read without colour.
STYLES = {
    "torch-compile": ("torch.compile", "s", "#8a8f98"),
    "torch-traced": ("make_fx, compiled", "P", "#57606a"),
    "jax": ("jax.jit", "^", "#0072b2"),
    "rushlight-deferred": ("Rushlight, no flag", "D", "#e6a800"),
    "rushlight-compile": ("Rushlight compiled", "o", "#d1410c"),
}
LABELLED = "rushlight-compile"
MEAN = "geometric mean"
LANE = 0.14  # between the systems of one row, so that equal speeds do not hide each other
INK, RULE, BAND = "#24292f", "#d8dce1", "#f4f5f7"

Speeds = dict[str, dict[str, float]]  # by workload, and then by system


def speeds_in(results: dict[str, dict[str, dict]]) -> Speeds:
    """Relative to PyTorch eager, the fastest workload first. A failed run has no speed."""
    speeds = {
        workload: {
            system: row["torch"]["step_ms"] / result["step_ms"]
            for system, result in row.items()
            if system in STYLES and result["status"] == "ok"
        }
        for workload, row in results.items()
        if row["torch"]["status"] == "ok"
    }
    return dict(sorted(speeds.items(), key=lambda item: -item[1].get(LABELLED, 0)))


def geometric_means(speeds: Speeds) -> dict[str, float]:
    """Only of the systems that ran every workload, since means over different rows mislead."""
    return {
        system: statistics.geometric_mean(row[system] for row in speeds.values())
        for system in STYLES
        if all(system in row for row in speeds.values())
    }


def set_up_axes(axes: Axes, rows: Speeds) -> None:
    values = [1, *(speed for row in rows.values() for speed in row.values())]
    low, high = min(values) / 1.25, max(values) * 1.25
    decades = range(math.floor(math.log10(low)), math.ceil(math.log10(high)))
    ticks = [step * 10.0**decade for decade in decades for step in (1, 2, 5)]
    axes.set_xscale("log")
    axes.set_xticks(ticks, [f"{tick:g}×" for tick in ticks])
    axes.xaxis.set_minor_locator(NullLocator())
    axes.set_yticks(range(len(rows)), list(rows))
    axes.get_yticklabels()[-1].set_fontweight("bold")
    axes.set(xlim=(low, high), ylim=(len(rows) - 0.5, -0.5), axisbelow=True, frame_on=False)
    axes.tick_params(length=0, pad=6, labelcolor=INK)
    axes.grid(axis="x", color=RULE)
    axes.axvline(1, color=INK, linewidth=1, zorder=1)
    axes.axhline(len(rows) - 1.5, color=INK, linewidth=0.6)
    for place in range(0, len(rows), 2):
        axes.axhspan(place - 0.5, place + 0.5, color=BAND, linewidth=0, zorder=0)


def chart(speeds: Speeds) -> Figure:
    rows = speeds | {MEAN: geometric_means(speeds)}
    systems = [system for system in STYLES if any(system in row for row in rows.values())]
    figure = Figure(figsize=(8, 1 + 0.36 * len(rows)), layout="constrained")
    axes = figure.subplots()
    set_up_axes(axes, rows)
    caption = "Speed of a step relative to PyTorch eager (right is faster)"
    if len(rows[MEAN]) < len(systems):
        caption += "\nNo mark: the system failed on that workload"
    axes.set_xlabel(caption, color=INK)
    for lane, system in enumerate(systems):
        label, marker, colour = STYLES[system]
        shift = LANE * (lane - (len(systems) - 1) / 2)
        points = [
            (row[system], at + shift) for at, row in enumerate(rows.values()) if system in row
        ]
        size = 8 if system == LABELLED else 6
        axes.plot(*zip(*points, strict=True), marker, color=colour, markersize=size, label=label)
    margin, style = axes.get_yaxis_transform(), {"color": STYLES[LABELLED][2], "weight": "bold"}
    for at, row in enumerate(rows.values()):
        if LABELLED in row:
            text = f"{row[LABELLED]:.1f}×"
            axes.text(1.09, at, text, transform=margin, ha="right", va="center", **style)
    figure.legend(
        loc="outside upper center",
        ncols=len(systems),
        reverse=True,
        frameon=False,
        labelcolor=INK,
        handletextpad=0.1,
    )
    return figure


def save(figure: Figure, path: Path) -> None:
    """At twice the width that it is shown at. A palette keeps the file small."""
    drawn = io.BytesIO()
    figure.savefig(drawn, format="png", dpi=200)
    Image.open(drawn).convert("RGB").quantize(method=Image.Quantize.MAXCOVERAGE).save(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("--output", type=Path, default=Path(__file__).parents[1] / "docs/speed.png")
    args = parser.parse_args()
    try:
        speeds = speeds_in(json.loads(args.results.read_text()))
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        parser.error(f"{args.results} does not hold the results of compare.py ({error!r})")
    if not any(speeds.values()):
        parser.error(f"{args.results} has no timing of both torch and one of {', '.join(STYLES)}")
    save(chart(speeds), args.output)


if __name__ == "__main__":
    main()
