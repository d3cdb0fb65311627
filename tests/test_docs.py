"""Every example in the manual runs, and prints what the page shows. Run this file to rewrite those outputs."""

import contextlib
import io
import re
import shlex
import shutil
import sys
import tempfile
import warnings
from pathlib import Path

import pytest
from matplotlib import pyplot

import wilks
from wilks.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLE = re.compile(r"```(python|console)\n(.*?)```(?:\n\n```text\n(.*?)```)?", re.DOTALL)


def printed_by(work):
    with contextlib.redirect_stdout(text := io.StringIO()), contextlib.redirect_stderr(text):
        return work(), text.getvalue()


def with_fresh_outputs(page):
    """A python block is followed by what it prints. In a console block, so is each command after a dollar sign."""
    scope = {}

    def command(line):
        code, text = printed_by(lambda: main(shlex.split(line)[1:]))
        assert code != 2, text
        return f"$ {line}\n{text}"

    def run(match):
        if match[1] == "console":
            return f"```console\n{''.join(map(command, re.findall(r'(?m)^[$] (.*)', match[2])))}```"
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", wilks.WilksWarning)
            text = printed_by(lambda: exec(match[2], scope))[1]
        return f"```python\n{match[2]}```" + (f"\n\n```text\n{text}```" if text else "")

    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        shutil.copytree(ROOT / "examples", "examples")
        fresh = EXAMPLE.sub(run, page.read_text(encoding="utf-8"))
        for block in re.findall(r"```sh\n(.*?)```", fresh, re.DOTALL):
            for line in re.findall(r"(?m)(?:^|/)(wilks \w+ .*)", block):
                command(line)
    pyplot.close("all")
    return fresh


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page(page):
    text = page.read_text(encoding="utf-8")
    assert with_fresh_outputs(page) == text
    for target in re.findall(r"\]\((?!http)([^)#]+)", re.sub(r"(?s)```.*?```|`.*?`", "", text)):
        assert (page.parent / target).exists(), target


def test_every_kind_of_note_is_documented():
    source = "".join(path.read_text(encoding="utf-8") for path in ROOT.glob("src/**/*.py"))
    listed = (ROOT / "docs/notes.md").read_text(encoding="utf-8")
    kinds = re.findall(r'(?:Note\(\s*|_failed\(\s*optimum,\s*)"(\w+)"', source)
    assert [kind for kind in kinds if f"`{kind}`" not in listed] == []


if __name__ == "__main__":
    for page in [Path(name).resolve() for name in sys.argv[1:]] or PAGES:
        page.write_text(with_fresh_outputs(page), encoding="utf-8")
