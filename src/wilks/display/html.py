"""A summary for notebooks. It sets no colours, so it suits light and dark themes."""

from __future__ import annotations

from collections.abc import Sequence
from html import escape


def render(heading: Sequence[str], cells: Sequence[Sequence[str]], footing: Sequence[str], notes: Sequence[str]) -> str:
    """The same parts as the terminal's summary, with all text escaped."""

    def row(values: Sequence[str], header: bool) -> str:
        tags = ["th" if header or k == 0 else "td" for k in range(len(values))]
        sides = ["left", *["right"] * (len(values) - 2), "left"]
        style = "padding:0.2em 0.6em;white-space:nowrap;text-align:"
        return (
            "<tr>"
            + "".join(f'<{t} style="{style}{side}">{escape(v)}</{t}>' for t, side, v in zip(tags, sides, values))
            + "</tr>"
        )

    body = "".join(row(values, False) for values in cells[1:])
    items = "".join(f"<li>{escape(note)}</li>" for note in notes)
    # The classes stop a notebook from reading dollar signs in names as mathematics.
    return (
        '<div class="tex2jax_ignore mathjax_ignore" style="max-width:60em;overflow-x:auto">'
        f"<p><strong>{escape(heading[0])}</strong><br>{'<br>'.join(map(escape, heading[1:]))}</p>"
        f'<table style="font-variant-numeric:tabular-nums">'
        f"<thead>{row(cells[0], True)}</thead><tbody>{body}</tbody></table>"
        f"<p><small>{'<br>'.join(map(escape, footing))}</small></p>{f'<ul>{items}</ul>' if items else ''}</div>"
    )
