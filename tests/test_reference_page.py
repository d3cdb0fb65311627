"""The reference page is current and complete."""

import runpy
from pathlib import Path

import wilks

DOCS = Path(__file__).parents[1] / "docs"
PAGE = (DOCS / "reference.md").read_text(encoding="utf-8")


def test_the_page_is_current():
    assert runpy.run_path(str(DOCS / "reference.py"))["page"]() == PAGE, "Run python docs/reference.py"


def test_every_public_name_has_an_entry():
    names = [f"wilks.{name}" for name in wilks.__all__] + [f"dist.{name}" for name in wilks.dist.__all__]
    assert [name for name in names if f"\n### {name}\n" not in PAGE] == []


def test_every_call_of_a_fit_has_an_entry():
    names = [name for name in dir(wilks.Fit) if not name.startswith("_")]
    assert [name for name in names if f"`Fit.{name}(" not in PAGE and f"`Fit.{name}`" not in PAGE] == []
