"""A project's Python files and notebooks, as syntax trees."""

import ast
import json
import os
import re
import textwrap
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path

# IPython's own lines: magics, shell commands, help, and the magics that are typed without a "%".
_IPYTHON_LINE = re.compile(
    r"(?P<indent>\s*)(%(time|timeit|prun)\s+(-\w ?\d*\s+)*(?P<code>[^-\s].*)"
    r"|([\w\s,.]+=\s*)?[%!].*|\?.*|[\w.*]+\?+\s*"
    r"|(cat|cd|conda|cp|env|load_ext|ls|matplotlib|mkdir|mv|pip|rm|run)\s+[^=(\s].*)"
)
_CELL_MAGIC = re.compile(r"\s*%%(.*)")
_MAGIC_ON_PYTHON = re.compile(
    r"(capture|debug|prun|python3?|time|timeit)\b|(write)?file .*\.py\s*$"
)


def files_under(path: Path, on_error: Callable[[OSError], None]) -> Iterator[Path]:
    """Python files and notebooks, but none that are hidden or in an environment."""
    if not path.is_dir():
        yield path
        return
    for folder, children, files in os.walk(path, onerror=on_error):
        children[:] = sorted(each for each in children if _is_the_projects(Path(folder, each)))
        for name in sorted(files):
            if name.lower().endswith((".py", ".ipynb")) and not name.startswith("."):
                yield Path(folder, name)


def _is_the_projects(folder: Path) -> bool:
    is_environment = any(os.path.exists(folder / each) for each in ("pyvenv.cfg", "conda-meta"))
    return not folder.name.startswith(".") and not is_environment


def trees_of(path: Path, on_error: Callable[[str], None]) -> Iterator[tuple[str, ast.Module]]:
    """The file's tree, or that of each cell, with how a place in it starts."""
    is_notebook = path.suffix.lower() == ".ipynb"
    try:
        content = path.read_bytes()
        if not is_notebook:
            yield f"{path}:", _parsed(content)
            return
        cells = _python_cells(content)
    except (OSError, SyntaxError, ValueError, RecursionError, MemoryError) as error:
        on_error(f"{path}: {error}")
        return
    for number, cell in cells.items():
        try:
            yield f"{path}, cell {number}, line ", _parsed_cell(cell)
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            on_error(f"{path}, cell {number}: {error}")


def _parsed(source: str | bytes) -> ast.Module:
    with warnings.catch_warnings(action="ignore"):
        return ast.parse(source, "")


def _python_cells(content: bytes) -> dict[int, str]:
    """By their numbers among all the cells. A notebook in another language has none."""
    try:
        notebook = json.loads(content)
        kernel = notebook.get("metadata", {}).get("kernelspec", {})
        cells = enumerate(notebook["cells"], 1)
        code = {n: "".join(cell["source"]) for n, cell in cells if cell["cell_type"] == "code"}
        return code if "python" in kernel.get("language", "python").lower() else {}
    except (AttributeError, KeyError, TypeError):
        raise ValueError("it is not a notebook in Jupyter's format 4") from None
    except ValueError as error:
        raise ValueError(f"it is not JSON, as a notebook is: {error}") from None


def _parsed_cell(cell: str) -> ast.Module:
    while magic := _CELL_MAGIC.match(cell):
        is_python = _MAGIC_ON_PYTHON.match(magic[1])
        cell = "\n" * magic[0].count("\n") + cell[magic.end() :] if is_python else ""
    lines = re.split(r"\r\n|\r|\n", cell)
    # Only a line that Python rejects is IPython's. Another may continue a string or an expression.
    while True:
        try:
            return _parsed(textwrap.dedent("\n".join(lines)))
        except SyntaxError as error:
            row = min(error.lineno or 1, len(lines)) - 1
            while row and lines[row - 1].endswith("\\"):
                row -= 1
            if not (found := _IPYTHON_LINE.fullmatch(lines[row])):
                raise
        lines[row] = found["indent"] + (found["code"] or "pass")
        is_continued = not found["code"] and found[0].endswith("\\")
        while is_continued and (row := row + 1) < len(lines):
            is_continued, lines[row] = lines[row].endswith("\\"), ""
