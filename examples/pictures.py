"""Remake the pictures in docs/images from the examples in docs/plots.md and the commands of the worked jobs."""

import contextlib
import re
import shlex
from pathlib import Path

from matplotlib import pyplot

from wilks.cli import main

DOCS = Path(__file__).resolve().parents[1] / "docs"
EXAMPLE = re.compile(r"```python\n(.*?)```(?:\n\n!\[[^\]]*\]\(([^)]+)\))?", re.DOTALL)
COMMAND = re.compile(r"^\$ wilks (.*) --plot (\S+)", re.MULTILINE)

scope = {}
for code, picture in EXAMPLE.findall((DOCS / "plots.md").read_text(encoding="utf-8")):
    exec(code, scope)
    if picture:
        pyplot.savefig(DOCS / picture, dpi=90, metadata={"Software": None})
    pyplot.close("all")

with contextlib.chdir(DOCS.parent):
    for page in sorted(DOCS.glob("job-*.md")):
        for command, picture in COMMAND.findall(page.read_text(encoding="utf-8")):
            if main([*shlex.split(command), "--plot", str(DOCS / "images" / picture)]):
                raise SystemExit(f"The command for {picture} failed.")
