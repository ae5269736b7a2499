"""The examples in the documentation run. Each page has its own process, as some simulate GPUs."""

import inspect
import os
import pkgutil
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
SESSIONS = [page.name for page in PAGES if b">>> " in page.read_bytes()]
CODE_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def run_python(*arguments, cwd=None):
    done = subprocess.run(
        [sys.executable, *arguments],
        cwd=cwd,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stdout
    return done.stdout


def code_blocks(page):
    """The language and the text of each."""
    return CODE_BLOCK.findall((ROOT / page).read_text(encoding="utf-8"))


def run_code_of(page, folder):
    blocks = [text for language, text in code_blocks(page) if language == "python"]
    assert blocks
    script = folder / "example.py"
    script.write_text("\n".join(blocks), encoding="utf-8")
    return run_python("-m", "rushlight", "run", script)


def patched(source, diff):
    lines = diff.splitlines(keepends=True)
    old, new = ("".join(line[1:] for line in lines if line[0] != other) for other in "+-")
    assert source.count(old) == 1, old
    return source.replace(old, new)


def lines_without_figures(output):
    """Figures depend on the machine, and so does the choice of source lines that are listed."""
    lines = re.sub(r"\d[\d.,]*( [mu]?s\b)?", "#", output).splitlines()
    return {" ".join(line.split()) for line in lines if "#% at " not in line} - {"", "..."}


def assert_prints(session, folder):
    command, shown = session.removeprefix("$ ").split("\n", 1)
    printed = run_python("-m", *command.split(), cwd=folder).replace(f"{folder}{os.sep}", "")
    assert lines_without_figures(shown) <= lines_without_figures(printed), printed
    for result in re.findall(r"u\(0, 0\) = .*|\d+ replayed .*", shown):
        assert result in printed
    assert printed.count("Warning") == shown.count("Warning"), printed


def test_the_architecture_shows_the_graph_and_the_c_that_its_program_gets(tmp_path, monkeypatch):
    monkeypatch.setenv("RUSHLIGHT_DEBUG", "1")
    printed = run_code_of("docs/architecture.md", tmp_path)
    shown = [text for _, text in code_blocks("docs/architecture.md") if text[0] in "%R"]
    assert len(shown) == 2 and all(text in printed for text in shown), printed


@pytest.mark.parametrize("page", ["architecture.md", "operators.md"])
def test_the_files_that_a_page_names_exist(page):
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    paths = set(re.findall(r"`(\w+/[\w/]*(?:\.py)?)`", text))
    found = [x for top in ("src", "tests") for x in (ROOT / top, *(ROOT / top).rglob("*"))]
    names = "".join(f"{each.with_suffix('').as_posix()}\n" for each in found)
    assert len(paths) > 10
    assert [x for x in paths if f"/{x.rstrip('/').removesuffix('.py')}\n" not in names] == []


@pytest.mark.parametrize("page", SESSIONS)
def test_sessions_print_what_the_page_shows(page):
    run_python("-X", "utf8", "-m", "doctest", ROOT / "docs" / page)


def own_names():
    """Those that `api.md` lists as Rushlight's own, and `compile`, which differs from PyTorch's."""
    page = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| `(rushlight[\w.]*)` \| (.*)", page, re.MULTILINE)
    assert rows
    listed = [f"{module}:{name}" for module, row in rows for name in re.findall(r"`(\w+)`", row)]
    return ["rushlight:compile", *listed]


@pytest.mark.parametrize("name", own_names())
def test_own_functions_and_classes_have_an_example_that_runs(name, tmp_path):
    docstring = inspect.getdoc(pkgutil.resolve_name(name))
    assert ">>> " in docstring
    (example := tmp_path / "example.txt").write_text(docstring, encoding="utf-8")
    run_python("-X", "utf8", "-m", "doctest", example)


def test_the_readme_s_network_learns(tmp_path):
    assert float(run_code_of("README.md", tmp_path)) < 0.1


def test_the_assertions_about_transforms_hold(tmp_path):
    run_code_of("docs/transforms.md", tmp_path)


def test_following_the_tutorial_prints_what_it_shows(tmp_path):
    script, blocks = tmp_path / "train.py", code_blocks("docs/tutorial.md")
    assert {language for language, _ in blocks} == {"sh", "python", "diff", "console"}
    for language, text in blocks:
        if language == "python":
            script.write_text(text, encoding="utf-8")
        elif language == "diff":
            script.write_text(patched(script.read_text(encoding="utf-8"), text), encoding="utf-8")
        elif language == "console":
            assert_prints(text, tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    prose = CODE_BLOCK.sub("", page.read_text(encoding="utf-8"))
    for path, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            anchors = [re.sub(r"[^\w -]", "", x).lower().replace(" ", "-") for x in headings]
            assert anchor in anchors, f"{path}#{anchor}"
