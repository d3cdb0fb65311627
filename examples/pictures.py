"""Remake the pictures in docs/images from the examples in docs/plots.md."""

import re
from pathlib import Path

from matplotlib import pyplot

DOCS = Path(__file__).parents[1] / "docs"
EXAMPLE = re.compile(r"```python\n(.*?)```(?:\n\n!\[[^\]]*\]\(([^)]+)\))?", re.DOTALL)

scope = {}
for code, picture in EXAMPLE.findall((DOCS / "plots.md").read_text(encoding="utf-8")):
    exec(code, scope)
    if picture:
        pyplot.savefig(DOCS / picture, dpi=90, metadata={"Software": None})
    pyplot.close("all")
