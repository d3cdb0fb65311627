"""Writing measured tables into the docs."""

import argparse
import re
import warnings
from pathlib import Path

from wilks import WilksWarning

ROOT = Path(__file__).parent.parent


def markdown(header, rows):
    """A Markdown table."""
    return "\n".join("| " + " | ".join(map(str, row)) + " |" for row in [header, ["---"] * len(header), *rows])


def publish(page, marker, text):
    """Replace what stands between ``<!-- marker -->`` and ``<!-- end -->`` in a page."""
    path = ROOT / page
    pattern = re.compile(rf"(<!-- {marker} -->\n).*?(<!-- end -->)", re.DOTALL)
    updated, count = pattern.subn(lambda match: f"{match[1]}{text}\n{match[2]}", path.read_text(encoding="utf-8"))
    if count != 1:
        raise SystemExit(f"{page} must have one <!-- {marker} --> section.")
    path.write_text(updated, encoding="utf-8")


def main(description, accuracy, speed, samples):
    """The command line of a method's benchmark."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--accuracy", action="store_true")
    parser.add_argument("--speed", action="store_true")
    parser.add_argument("--samples", type=int, default=samples)
    options = parser.parse_args()
    warnings.simplefilter("ignore", WilksWarning)
    if options.accuracy:
        accuracy(options.samples)
    if options.speed:
        speed()
