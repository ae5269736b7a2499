"""The examples in the documentation run. Each page has its own process, as some simulate GPUs."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
SESSIONS = sorted(page.name for page in ROOT.glob("docs/*.md") if b">>> " in page.read_bytes())


def run_python(*arguments):
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def run_code_of(page, folder):
    text = (ROOT / page).read_text(encoding="utf-8")
    blocks = re.findall(r"```python\n(.*?)```", text, re.DOTALL)
    assert blocks
    script = folder / "example.py"
    script.write_text("\n".join(blocks), encoding="utf-8")
    return run_python("-m", "rushlight", "run", script)


@pytest.mark.parametrize("page", SESSIONS)
def test_sessions_print_what_the_page_shows(page):
    run_python("-X", "utf8", "-m", "doctest", ROOT / "docs" / page)


def test_the_readme_s_network_learns(tmp_path):
    assert float(run_code_of("README.md", tmp_path)) < 0.1


def test_the_assertions_about_transforms_hold(tmp_path):
    run_code_of("docs/transforms.md", tmp_path)
