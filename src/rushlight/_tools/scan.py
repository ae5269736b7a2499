"""Finds the PyTorch names that a project uses and Rushlight lacks, without running the project."""

from __future__ import annotations

import ast
import functools
import importlib
import os
import types
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


@dataclass
class Findings:
    missing: dict[str, list[str]] = field(default_factory=dict)  # the places that use each name
    unreadable: list[str] = field(default_factory=list)
    files: int = 0


@functools.cache
def first_missing(name: str) -> str | None:
    """The shortest part of a dotted name, which starts with `torch`, that Rushlight lacks."""
    parts = name.split(".")
    found: Any = importlib.import_module("rushlight")
    for count, part in enumerate(parts[1:], 2):
        if not isinstance(found, (types.ModuleType, type)):
            break  # the rest are attributes of a value
        try:
            found = getattr(found, part)
        except AttributeError:
            try:
                found = importlib.import_module(".".join(["rushlight", *parts[1:count]]))
            except ImportError:
                return ".".join(parts[:count])
    return None


def _is_torch(name: str | None) -> bool:
    return str(name).partition(".")[0] == "torch"


def _names_used(tree: ast.AST) -> Iterator[tuple[str, int]]:
    meanings: dict[str, str] = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            for alias in (each for each in node.names if _is_torch(each.name)):
                meanings[alias.asname or "torch"] = alias.name if alias.asname else "torch"
                yield alias.name, node.lineno
        elif isinstance(node, ast.ImportFrom) and not node.level and _is_torch(node.module):
            for alias in node.names:
                name = f"{node.module}.{alias.name}".removesuffix(".*")
                meanings[alias.asname or alias.name] = name
                yield name, node.lineno
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Load):
            path, root = [node.attr], node.value
            while isinstance(root, ast.Attribute):
                path, root = [root.attr, *path], root.value
            if isinstance(root, ast.Name) and root.id in meanings:
                yield ".".join([meanings[root.id], *path]), node.lineno


def _sources(path: Path) -> Iterator[Path]:
    """Python files, but none in hidden folders or virtual environments."""
    if not path.is_dir():
        yield path
    for folder, children, files in os.walk(path):
        children[:] = sorted(
            each
            for each in children
            if not each.startswith(".") and not Path(folder, each, "pyvenv.cfg").exists()
        )
        yield from (Path(folder, name) for name in sorted(files) if name.endswith(".py"))


def scan(paths: list[Path]) -> Findings:
    findings = Findings()
    for source in (each for path in paths for each in _sources(path)):
        try:
            with warnings.catch_warnings(action="ignore"):
                tree = ast.parse(source.read_bytes())
        except (OSError, SyntaxError, ValueError, RecursionError) as error:
            findings.unreadable.append(f"{source}: {error}")
            continue
        findings.files += 1
        gaps = {(line, gap) for name, line in _names_used(tree) if (gap := first_missing(name))}
        for line, gap in sorted(gaps):
            findings.missing.setdefault(gap, []).append(f"{source}:{line}")
    return findings


def report(findings: Findings) -> str:
    lines = [
        f"{name}  {places[0]}{f' and {len(places) - 1} more' if len(places) > 1 else ''}"
        for name, places in sorted(findings.missing.items())
    ]
    lines += [f"could not read {each}" for each in findings.unreadable]
    summary = f"names missing: {len(findings.missing)}; files read: {findings.files}"
    return "\n".join([*lines, summary])
