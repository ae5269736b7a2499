import json
import os
import re
import shutil
import subprocess
from html.parser import HTMLParser

import pytest

NAME = "<img src=x onerror=alert(1)>"
SOURCE = f"""
    model.add_module({NAME!r}, nn.Linear(8, 4096).cuda())  # </code><script>alert(2)</script>
    optimizer = torch.optim.Adam(model.parameters())
    while True:
        print(step().item())  # <b>bold</b>
"""
# The page allows no script of its own, so another one measures it from outside.
PROBE = """<iframe src="plan.html" width="1000" height="800" onload="
const page = this.contentDocument, root = page.documentElement;
document.body.textContent = JSON.stringify({
  text: page.body.innerText,
  injected: page.querySelectorAll('img, script, b').length,
  overflows: root.scrollWidth > root.clientWidth,
  areas: [...page.querySelector('svg').querySelectorAll('path[fill]')]
    .map(path => [path.textContent, path.getBoundingClientRect().height]),
})"></iframe>"""


class Markup(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def page(script, plan, tmp_path):
    script(SOURCE)
    done = plan("--html", "plan.html", "--gpu-memory", "1M", program=("train.py", "<b>"), status=1)
    assert NAME in done.out
    return tmp_path / "plan.html"


def test_names_stay_text_and_nothing_is_fetched(page):
    markup = Markup(page.read_text("utf-8"))
    assert "svg" in markup.tags
    assert not markup.tags & {"img", "script", "b", "link"}
    assert not markup.attributes & {"src", "href", "onerror"}
    for words in (NAME, "<script>alert(2)</script>", "train.py <b>", "fragmentation"):
        assert words in markup.text


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_chromium_draws_the_timeline(page, write, tmp_path):
    command = [
        *("chromium", "--headless", "--disable-gpu", "--disable-quic", "--no-first-run"),
        *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
        *("--allow-file-access-from-files", f"--user-data-dir={tmp_path / 'profile'}"),
        *(["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []),
        *("--dump-dom", write("probe.html", PROBE).as_uri()),
    ]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True)
    seen = json.loads(Markup(re.search("<body>.*</body>", done.stdout, re.S)[0]).text)
    assert NAME in seen["text"] and "does not fit in 1.00 MiB" in seen["text"]
    assert (seen["injected"], seen["overflows"]) == (0, False)
    heights = dict(seen["areas"])
    assert 0 < heights["parameters"] < heights["optimizer state"] < heights["activations"]
