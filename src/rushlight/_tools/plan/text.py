"""The report in the terminal, and the wording that the page shares with it."""

from __future__ import annotations

import os
from typing import Any

from rich.console import Console
from rich.table import Table

from rushlight._tools.plan.verdict import DOES_NOT_FIT, FITS, TOO_CLOSE

LEFT_OUT = [
    "the CUDA context",
    "library workspaces (cuBLAS, cuDNN, NCCL)",
    "the allocator's cache and fragmentation",
]
_COLOURS = {FITS: "green", TOO_CLOSE: "yellow", DOES_NOT_FIT: "red"}
_ROWS, _NAMES = 5, 3


def size(nbytes: float) -> str:
    units = ("B", "KiB", "MiB", "GiB", "TiB", "PiB")
    power = min(max(int(nbytes).bit_length() - 1, 0) // 10, len(units) - 1)
    return f"{nbytes / 1024**power:.{2 if power else 0}f} {units[power]}"


def flops(count: int) -> str:
    power = min((len(str(count)) - 1) // 3, 6)
    return f"{count / 1000**power:.{2 if power else 0}f} {' kMGTPE'[power].strip()}FLOPs"


def role_name(role: str) -> str:
    return role.replace("_", " ")


def short(path: str) -> str:
    here = os.getcwd() + os.sep
    return path.removeprefix(here).rpartition("site-packages" + os.sep)[2]


def location(source: dict[str, Any]) -> str:
    return f"{short(source['file'])}:{source['line']}"


def headline(found: dict[str, Any]) -> str:
    count, trained, steps = found["parameters"], found["trainable_parameters"], found["steps"]
    weights = f"{count:,} parameters" + (f" ({trained:,} trainable)" if trained != count else "")
    work = flops(found["flops_per_step"])
    if found["step"] == "program":
        return f"{weights}, {work} in all; there was no optimizer step and no backward pass"
    if found["step"] == "backward":
        return f"{weights}, {work} a backward pass, over {steps}; there was no optimizer step"
    return f"{weights}, {work} a step, over {steps} optimizer step{'s' * (steps != 1)}"


def _range(case: dict[str, Any]) -> str:
    return " to ".join(map(size, case["needs_bytes"]))


def _savings(device: dict[str, Any]) -> list[str]:
    if not device["savings"]:
        return ["Neither checkpointing, bfloat16 nor a smaller batch would save much."]
    first, *others = device["savings"]
    return [
        f"The largest saving is {first['change']}: a peak of about {size(first['peak_bytes'])}, "
        f"which needs {_range(first)}.",
        *(f"With {each['change']}, about {size(each['peak_bytes'])}." for each in others),
    ]


def verdicts(found: dict[str, Any]) -> list[str]:
    """What each device needs, whether it has that, and if not what would help."""
    lines, capacity = [], size(found["gpu_memory"] or 0)
    for name in detailed(found):
        device = found["devices"][name]
        needs, verdict = f"needs {_range(device)}", device["verdict"]
        if verdict is None:
            lines.append(f"{name} {needs}.")
        elif verdict == TOO_CLOSE:
            lines.append(f"{name} is {verdict} for {capacity}: it {needs}.")
        else:
            lines.append(f"{name} {verdict} in {capacity}: it {needs}.")
        if device["fits"] is False:
            lines += _savings(device)
    return lines


def reading(each: dict[str, Any]) -> str:
    """How a placeholder was read."""
    return ", ".join(each["read_by"])


def _some(names: list[str]) -> str:
    more = f" and {len(names) - _NAMES} more" if len(names) > _NAMES else ""
    return ", ".join(names[:_NAMES]) + more


def remarks(found: dict[str, Any]) -> list[str]:
    lines = list(found["notes"])
    if found["failure"]:
        lines.insert(0, f"The plan is incomplete: {found['failure']}.")
    if any(each["decides_a_shape"] for each in found["placeholders"]):
        lines.append("Some shapes depend on placeholders, so memory and FLOPs are estimates.")
    if files := found["files_left_alone"]:
        lines.append(f"Not written or removed: {_some(list(map(short, files)))}.")
    if commands := found["commands_skipped"]:
        lines.append(f"Not run: {_some([f'`{each}`' for each in commands])}.")
    if found["ranks"] > 1:
        lines.append(f"This is one of {found['ranks']} ranks. The others are taken to be like it.")
    return [*lines, f"The need adds to the peak: {', '.join(LEFT_OUT[:-1])}, {LEFT_OUT[-1]}."]


def main_role(row: dict[str, Any]) -> str:
    role = max(row["split"], key=row["split"].get)
    return ("" if row["split"][role] == row["bytes"] else "mostly ") + role_name(role)


def detailed(found: dict[str, Any]) -> list[str]:
    """The devices to judge and describe: the GPUs, or the CPU if none is used."""
    return [name for name in found["devices"] if name != "cpu"] or list(found["devices"])


def restore_cursor() -> None:
    """The program may have been stopped inside a progress bar, which hides it."""
    Console().show_cursor()


def show(found: dict[str, Any]) -> None:
    console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
    console.width = max(console.width, 100)
    console.print(f"\n{found['program']}: {headline(found)}\n", style="bold")
    table, devices = Table(box=None, pad_edge=False), found["devices"]
    table.add_column("device")
    for title in ("peak", *next(iter(devices.values()), {"split": ()})["split"]):
        table.add_column(role_name(title), justify="right")
    for name, device in devices.items():
        table.add_row(name, size(device["peak_bytes"]), *map(size, device["split"].values()))
    console.print(table)
    for name in detailed(found):
        device = devices[name]
        peak_at = location(device["peak_at"])
        console.print(f"\n{name} peaks at {peak_at}. Then it holds", style="bold")
        for row in device["modules"][:_ROWS]:
            console.print(f"{size(row['bytes']):>12}  in {row['module']} ({main_role(row)})")
        for row in device["lines"][:_ROWS]:
            console.print(f"{size(row['bytes']):>12}  from {_quoted(row)}")
    if found["placeholders"]:
        console.print("\nThese lines got placeholder values:", style="bold")
        for each in found["placeholders"]:
            console.print(f"  {_quoted(each)}  [{reading(each)}]")
    console.print()
    for line in remarks(found):
        console.print(line)
    for line in verdicts(found):
        console.print(line, style=f"bold {_COLOURS.get(found['verdict'], '')}")


def _quoted(line: dict[str, Any]) -> str:
    """A source line's location, and the start of its text."""
    source = line["source"]
    return f"{location(line)}  {source if len(source) <= 60 else source[:57] + '...'}"
