"""Saved fits as versioned JSON. docs/sharing.md describes the format."""

from __future__ import annotations

import json
import math
import os
from collections.abc import Callable, Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from wilks.data.equation import Equation
from wilks.data.writing import PathLike, write
from wilks.display.summary import SmoothTerm, Summary
from wilks.errors import Note, WilksError, listing
from wilks.inference.sets import ConfidenceSet, End
from wilks.models.curve import Curve
from wilks.models.links import LINKS
from wilks.models.predictors import CurvePredictor, DensityPredictor, FormulaPredictor, Predictor
from wilks.results.recipe import Recipe
from wilks.results.saved import SavedFit

FORMAT, VERSION = "wilks fit", 1
MOST_BYTES = 4_000_000_000
_HEADING = ("title", "converged", "n", "dropped", "clusters", "noise", "level", "noun", "remark", "omitted")
_WORDS = ("name", "method", "guarantee", "reason")


def save(fit: SavedFit, path: PathLike) -> None:
    """Write a fit."""
    summary = fit._summary
    content = {
        "format": FORMAT,
        "version": VERSION,
        "written_by": f"wilks {version('wilks')}",
        "call": fit.recipe._asdict(),
        **{name: getattr(summary, name) for name in _HEADING},
        "measures": summary.measures,
        "method": fit._method,
        "table": [_row(found, p) for found, p in zip(summary.sets, summary.p_values)],
        "unshrunk": summary.unshrunk,
        "shown": summary.shown,
        "smooths": [term._asdict() for term in summary.smooths],
        "notes": _notes(summary.notes),
        "covariance": None if fit._covariance is None else fit._covariance.tolist(),
        "predictor": _described(fit._predictor),
    }
    lines = [f" {json.dumps(key)}: {json.dumps(_encoded(value), allow_nan=False)}" for key, value in content.items()]
    write(path, "{\n" + ",\n".join(lines) + "\n}\n")


def load(path: PathLike, *, function: Callable[..., Any] | None = None) -> SavedFit:
    """Read a fit that `Fit.save` wrote. Nothing in the file is run.

    A curve that was a Python function needs it again, as ``function``, to predict.
    """
    content = _content(Path(os.path.expanduser(path)))
    try:
        rows = content["table"]
        summary = Summary(
            **{name: content[name] for name in _HEADING},
            measures=dict(content["measures"]),
            sets=tuple(_set(row, content["level"]) for row in rows),
            p_values=tuple(float(row["p_value"]) for row in rows),
            unshrunk=tuple(map(float, content["unshrunk"])),
            shown=content["shown"] and tuple(content["shown"]),
            smooths=tuple(SmoothTerm(**term) for term in content["smooths"]),
            notes=tuple(Note(**note) for note in content["notes"]),
        )
        if (covariance := content["covariance"]) is not None:
            covariance = np.array(covariance, float).reshape(len(rows), len(rows))
        predictor = _predictor(content["predictor"], function)
        fit = SavedFit(Recipe(**content["call"]), summary, content["method"], covariance, predictor)
        repr(fit), fit.recipe.call(), fit.aic, fit.bic, fit.loglik, fit.dispersion
    except WilksError as error:
        raise WilksError(f"{path} cannot be loaded. {error}") from None
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise WilksError(f"{path} is damaged ({type(error).__name__}: {error}). Fit and save it again.") from None
    return fit


def _content(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > MOST_BYTES:
            raise WilksError(f"{path} is too large to be a saved fit: the limit is {MOST_BYTES / 1e9:g} GB.")
        content = json.loads(path.read_bytes(), object_hook=_decoded)
    except OSError as error:
        raise WilksError(f"Cannot read {path}: {error.strerror}.") from None
    except (RecursionError, TypeError, ValueError) as error:
        if isinstance(error, WilksError):
            raise
        raise WilksError(f"{path} is not a saved fit, or is cut short: it is not valid JSON.") from None
    if not (isinstance(content, dict) and content.get("format") == FORMAT):
        raise WilksError(f"{path} is not a saved fit. Those come from fit.save() or --save, not from --json.")
    if not isinstance(number := content.get("version"), int) or not 1 <= number <= VERSION:
        raise WilksError(
            f"{path} has format version {number!r}, and this wilks reads up to {VERSION}. It needs a newer wilks."
        )
    return content


def _encoded(value: Any) -> Any:
    """JSON has no infinity and no array, so each becomes an object with one marked key."""
    if isinstance(value, np.ndarray):
        return {"$array": _encoded(value.tolist())}
    if isinstance(value, Mapping):
        numbered = value and all(isinstance(key, int) for key in value)
        return {"$pairs": _encoded(list(value.items()))} if numbered else {k: _encoded(v) for k, v in value.items()}
    if isinstance(value, list | tuple):
        return [_encoded(item) for item in value]
    value = value.item() if isinstance(value, np.number | np.bool_) else value
    if isinstance(value, float) and not math.isfinite(value):
        return {"$number": str(value)}
    return value if isinstance(value, str | int | float | None) else str(value)


def _decoded(found: dict[str, Any]) -> Any:
    match found:
        case {"$array": list(values), **rest} if not rest:
            return np.array(values, float)
        case {"$pairs": list(pairs), **rest} if not rest:
            return dict(pairs)
        case {"$number": str(text), **rest} if not rest:
            return float(text)
    return found


def _notes(notes: Any) -> list[dict[str, Any]]:
    return [{"kind": note.kind, "text": str(note), "serious": bool(note.serious)} for note in notes]


def _row(found: ConfidenceSet, p: float) -> dict[str, Any]:
    row = {name: getattr(found, name) for name in (*_WORDS, "estimate", "se", "df", "pieces")}
    return row | {"ends": [end.name.lower() for end in found.ends], "p_value": p, "notes": _notes(found.notes)}


def _set(row: Mapping[str, Any], level: float) -> ConfidenceSet:
    lower, upper = (End[name.upper()] for name in row["ends"])
    given: dict[str, Any] = {key: str(row[key]) for key in _WORDS} | {
        k: float(row[k]) for k in ("estimate", "se", "df")
    }
    pieces = tuple((float(low), float(high)) for low, high in row["pieces"])
    return ConfidenceSet(
        **given, pieces=pieces, ends=(lower, upper), level=level, notes=tuple(Note(**n) for n in row["notes"])
    )


def _described(predictor: Predictor | str) -> dict[str, Any]:
    from wilks.distributions.spelling import is_built_in, written

    match predictor:
        case FormulaPredictor(coder, coefficients, link):
            encoder = coder.encoder
            formula = {
                "text": encoder.formula.text,
                "columns": encoder.formula.names,
                "reserved": encoder.formula.reserved,
            }
            learnt = {"levels": encoder.levels, "state": encoder.state, "dates": coder.dates, "aliases": coder.aliases}
            fitted = {"names": encoder.names, "coefficients": coefficients, "link": link}
            return {"kind": "formula", **formula, **learnt, **fitted}
        case CurvePredictor(model):
            text = {"text": f.text, "inputs": f.inputs} if isinstance(f := model.function, Equation) else {}
            return {
                "kind": "curve",
                "name": model.name,
                **text,
                "values": model.start,
                "fixed": dict(model.fixed or {}),
            }
        case DensityPredictor(models, variable) if all(map(is_built_in, models.values())):
            each = {
                key: {
                    "model": written(model),
                    "columns": _columns(model),
                    "values": [s.value for s in model.slots.values()],
                }
                for key, model in models.items()
            }
            return {"kind": "distribution", "variable": variable, "distributions": each}
        case _Awaiting():
            return predictor.described
    needs = "This fit's distribution has a function of your own, which a file cannot hold. Build it with fit.params."
    return {"kind": "none", "reason": predictor if isinstance(predictor, str) else needs}


def _columns(model: Any) -> list[str]:
    return getattr(model, "columns", None) or next(filter(None, map(_columns, model.parts.values())), [])


class _Awaiting(str):
    """Why a curve cannot predict yet, with what to write if it is saved again."""

    described: dict[str, Any]


def _predictor(saved: dict[str, Any], function: Callable[..., Any] | None) -> Predictor | str:
    kind = saved["kind"]
    if function is not None and (kind != "curve" or "text" in saved):
        raise WilksError("It is not a curve given as a Python function. Leave out function=.")
    if kind == "curve" and (function := Equation(saved["text"], saved["inputs"]) if "text" in saved else function):
        return CurvePredictor(Curve(function, saved["values"], fixed=saved["fixed"]))
    if kind == "curve":
        waiting = _Awaiting(
            f"Predicting needs {saved['name']}, of {listing(saved['values'])}, which a file cannot hold. Give it "
            "again: wilks.load(path, function=...)."
        )
        waiting.described = saved
        return waiting
    return _formula(saved) if kind == "formula" else _density(saved) if kind == "distribution" else str(saved["reason"])


def _formula(saved: Mapping[str, Any]) -> FormulaPredictor:
    from wilks.data.formula import parse
    from wilks.data.matrix import Encoder
    from wilks.data.new_rows import RowCoder

    encoder = Encoder(parse(saved["text"], saved["columns"], saved["reserved"]))
    encoder.state, encoder.names = dict(saved["state"]), list(saved["names"])
    encoder.levels = {f.label: saved["levels"][f.label] for term in encoder.formula.terms for f in term}
    coder = RowCoder(encoder, list(saved["dates"]), dict(saved["aliases"]))
    return FormulaPredictor(coder, saved["coefficients"].reshape(len(encoder.names)), LINKS[saved["link"]].name)


def _density(saved: Mapping[str, Any]) -> DensityPredictor:
    from wilks.distributions.spelling import parsed

    models = {}
    for key, one in saved["distributions"].items():
        model = parsed(one["model"])
        model = model.for_columns(one["columns"]) if model.multivariate else model
        models[key] = model.at([float(value) for _, value in zip(model.slots, one["values"], strict=True)])
    return DensityPredictor(models, saved["variable"])
