"""Every example in the manual runs, and prints what the page shows. Run this file to rewrite those outputs."""

import contextlib
import io
import re
import shlex
import sys
import warnings
from pathlib import Path

import pytest

import wilks
from wilks.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLE = re.compile(r"```python\n(.*?)```(?:\n\n```text\n(.*?)```)?", re.DOTALL)


def with_fresh_outputs(page):
    scope = {}

    def run(match):
        with contextlib.redirect_stdout(io.StringIO()) as printed, warnings.catch_warnings():
            warnings.simplefilter("ignore", wilks.WilksWarning)
            exec(match[1], scope)
        return f"```python\n{match[1]}```" + (f"\n\n```text\n{printed.getvalue()}```" if printed.getvalue() else "")

    with contextlib.chdir(ROOT):
        return EXAMPLE.sub(run, page.read_text(encoding="utf-8"))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page(page, monkeypatch):
    text = page.read_text(encoding="utf-8")
    assert with_fresh_outputs(page) == text
    monkeypatch.chdir(ROOT)
    for command in re.findall(r"wilks (fit examples/.*)", text):
        assert main(shlex.split(command)) == 0
    for target in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / target).exists(), target


def test_every_kind_of_note_is_documented():
    source = "".join(path.read_text(encoding="utf-8") for path in ROOT.glob("src/**/*.py"))
    listed = (ROOT / "docs/notes.md").read_text(encoding="utf-8")
    assert [
        kind for kind in re.findall(r'(?:Note\(|_failed\(\s*optimum,)\s*"(\w+)"', source) if f"`{kind}`" not in listed
    ] == []


if __name__ == "__main__":
    for page in [Path(name).resolve() for name in sys.argv[1:]] or PAGES:
        page.write_text(with_fresh_outputs(page), encoding="utf-8")
