"""Writes the script for one fault."""

from __future__ import annotations

import contextlib
import functools
import inspect
import os
import re
import textwrap
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from rushlight._core.tensor import Tensor
from rushlight._tools.check.findings import Finding, Location
from rushlight._tools.check.harness import Harness, tensor_like
from rushlight._tools.check.proofs.evidence import Evidence
from rushlight._tools.check.proofs.source import Source

_WIDTH = 96


@functools.cache
def _sections() -> dict[str, str]:
    parts = re.split(r"(?m)^## (\w+)\n", Path(__file__).with_name("demonstrations.txt").read_text())
    return {name: text.strip() for name, text in zip(parts[1::2], parts[2::2], strict=True)}


def _demonstration(name: str) -> str:
    sections, parts = _sections(), [_sections()[name]]
    for other in reversed(list(sections)[: list(sections).index(name)]):
        is_helper = sections[other].startswith(f"def {other}(")
        if is_helper and re.search(rf"\b{other}\(", "".join(parts)):
            parts.insert(0, sections[other])
    return "\n\n\n".join(parts)


def write_proof(harness: Harness, finding: Finding, evidence: Evidence, folder: str) -> str:
    """The script's path, or nothing if the call holds what cannot be written as source.

    Its `setup` is tried first, so that no script raises for a reason of its own.
    """
    place = (
        f"{Path(finding.file).stem}_{finding.line}_{zlib.crc32(finding.source.encode()) % 4096:03x}"
    )
    path = Path(folder, re.sub(r"\W", "_", f"{finding.kind}_{place}") + ".py")
    harness = evidence.harness or harness
    with contextlib.closing(harness.sandbox), contextlib.suppress(Exception):
        source = Source(evidence.setting.device)
        text = _script(harness, finding, evidence, source, path.with_suffix(".npz").name)
        if source.arrays:
            np.savez_compressed(path.with_suffix(".npz"), allow_pickle=False, **source.arrays)
        harness.sandbox.close()
        namespace: dict[str, Any] = {"__file__": str(path), "__name__": "proof"}
        exec(text.partition(_demonstration(evidence.demonstration))[0], namespace)
        namespace["setup"](*[evidence.setting.device] * (evidence.demonstration == "device"))
        path.write_text(text, encoding="utf-8")
        return str(path).removeprefix(os.getcwd() + os.sep)
    return ""


def _script(
    harness: Harness, finding: Finding, evidence: Evidence, source: Source, data: str
) -> str:
    name, setting = evidence.demonstration, evidence.setting
    setup = _setup(harness, evidence, source)
    source.lines, constants = [], []
    for key, value in evidence.values.items():
        if key == "directions" and isinstance(value, list):
            pairs = zip(harness.variables, value, strict=True)
            value = [None if x is None else tensor_like(each.tensor, x) for each, x in pairs]
        constants.append(f"{key} = {source.expression(value, 'direction')}")
    summary = (
        f"{finding.subject}, at {Location(finding.file, finding.line).short}: {finding.message}. "
        "On PyTorch, this script raises for as long as the fault is there."
    )
    imports = sorted(source.imports - {"numpy", "torch", "torch.nn", "random"})
    start = ["import random", "", "import numpy as np", "import torch"]
    start += [f"import {each}" for each in (*imports, *["numpy"] * ("numpy." in setup))]
    if source.arrays:
        start += ["", f"data = np.load(__file__[:-2] + {data[-3:]!r})"]
    if setting.is_double:
        start += ["", "torch.set_default_dtype(torch.float64)"]
    heading = textwrap.fill(
        " ".join(summary.split()), _WIDTH, initial_indent="# ", subsequent_indent="# "
    )
    parts = [heading + "\n" + "\n".join(start), setup, "\n".join([*source.lines, *constants])]
    return "\n\n\n".join(filter(None, [*parts, _demonstration(name)])) + "\n"


def _setup(harness: Harness, evidence: Evidence, source: Source) -> str:
    """A function that builds the call afresh."""
    subject, name = harness.subject, evidence.demonstration
    trained = [each.tensor for each in harness.variables]
    harness.stage(evidence.setting, evidence.point)
    for each in trained:  # some may be frozen in the program
        each.requires_grad_()
    if subject.is_operator:
        target = _operator(subject.target, source)
    else:
        target = source.expression(subject.target) + ".apply" * subject.is_function
    pairs = zip(subject.argument_names, subject.args, strict=True)
    args = [source.expression(value, hint) for hint, value in pairs]
    if harness.traced.dirty or not subject.is_function:  # a leaf cannot be written to
        is_leaf = (
            isinstance(x, Tensor) and x.requires_grad and name != "writes" for x in subject.args
        )
        args = [
            text + ".clone()" * (x and _writes(harness))
            for text, x in zip(args, is_leaf, strict=True)
        ]
    args += [f"**{source.expression(subject.kwargs)}"] if subject.kwargs else []
    shown = [each.tensor for each in harness.inputs] if name == "writes" else trained
    names = [source.expression(each) for each in shown]
    lines, parameters = list(source.lines), {"device": "device", "tangent": "tangents=()"}
    if name == "tangent":
        for at, x in enumerate(names):
            dual = f"torch.autograd.forward_ad.make_dual({x}, tangents[{at}])"
            lines += [f"if tangents and tangents[{at}] is not None:", f"    {x} = {dual}"]
    lines.append(f"return lambda: {target}({', '.join(args)}), [{', '.join(names)}]")
    body = textwrap.indent(re.sub(r"\n{3,}", "\n\n", "\n".join(lines).strip()), "    ")
    return f"def setup({parameters.get(name, '')}):\n{body}"


def _operator(rules: Any, source: Source) -> str:
    """A new operator with the same kernel and backward."""
    schema, functions = rules.recipe
    if any(each.is_tensor_list or each.kwarg_only for each in schema.arguments):
        raise ValueError("its arguments are not flat")
    kernel, backward, setup = (source.expression(x and inspect.unwrap(x)) for x in functions)
    schema = schema.signature
    source.lines += [
        f"op = torch.library.custom_op('proof::op', {kernel}, mutates_args=(), schema={schema!r})",
        f"op.register_autograd({backward}, setup_context={setup})",
    ]
    return "op"


def _writes(harness: Harness) -> bool:
    return bool(harness.traced.dirty) or any(
        op.is_write and any(x.name == "input" for x in op.parents[:1]) for op in harness.ops
    )
