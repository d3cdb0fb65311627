"""Penalties that set some coefficients to exactly zero."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from numbers import Integral, Real
from typing import Any, ClassVar

from wilks.errors import WilksError, unknown

RULES = ("cv", "1se", "aic", "bic")
MOST_FOLDS = 200


@dataclass(frozen=True)
class Sparse:
    """What the sparse penalties share. The fit minimises ``-loglik / n + Σ penalty(|sd_j * coefficient_j|)``.

    Parameters
    ----------
    strength
        A number, or the rule that chooses it: "cv" (least cross-validated deviance), "1se" (the strongest within a
        standard error of that), "aic" or "bic".
    keep
        Terms or coefficients that are not penalised. The intercept never is.
    folds
        For cross-validation: 10 unless told, or one for each row or cluster if there are fewer.
    seed
        For the folds, and the halves of ``method="split"``.
    """

    strength: float | str = "cv"
    _: KW_ONLY
    keep: str | Sequence[str] = ()
    folds: int | None = None
    seed: int | None = None

    label: ClassVar[str]

    def __post_init__(self) -> None:
        if not hasattr(self, "label"):
            raise WilksError("Sparse is only a base class. Use Lasso, ElasticNet, SCAD, MCP or L0.")
        if isinstance(self.strength, str) and self.strength not in RULES:
            raise unknown("rule for the strength named", self.strength, RULES)
        if not isinstance(self.strength, str):
            _require("strength", self.strength, Real, 0, math.inf, "a number from 0, or 'cv', '1se', 'aic' or 'bic'")
        if self.folds is not None:
            _require("folds", self.folds, Integral, 2, MOST_FOLDS, f"a whole number from 2 to {MOST_FOLDS}")
        if self.seed is not None:
            _require("seed", self.seed, Integral, 0, math.inf, "a whole number from 0")
        names = tuple(self.keep) if hasattr(self.keep, "__iter__") and not isinstance(self.keep, str) else (self.keep,)
        if not all(isinstance(name, str) for name in names):
            raise WilksError(f"keep= takes the names of terms or coefficients; got {self.keep!r}.")
        object.__setattr__(self, "keep", names)


@dataclass(frozen=True)
class Lasso(Sparse):
    """The penalty ``strength * |b|`` (Tibshirani 1996). The options are those of `Sparse`.

    Examples
    --------
    >>> import wilks
    >>> table = {"a": [-1, -1, 1, 1], "b": [-1, 1, -1, 1], "y": [0.9, 1.1, 4.9, 5.1]}
    >>> print(wilks.fit("y ~ .", table, penalty=wilks.Lasso(0.5)).params.round(3).to_dict())
    {'Intercept': 3.0, 'a': 1.5, 'b': 0.0}
    """

    label = "lasso"


@dataclass(frozen=True)
class ElasticNet(Sparse):
    """The penalty ``strength * (mix * |b| + (1 - mix) * b² / 2)``, which keeps correlated columns together.

    For a gaussian response the second term is divided by its standard deviation, as in glmnet, so that its unit does
    not matter. The other options are those of `Sparse`. See Zou and Hastie (2005).
    """

    _: KW_ONLY
    mix: float = 0.5

    label = "elastic net"

    def __post_init__(self) -> None:
        super().__post_init__()
        _require("mix", self.mix, Real, 0.001, 1, "from 0.001 to 1 (for 0, use wilks.Ridge)")


@dataclass(frozen=True)
class SCAD(Sparse):
    """A lasso that fades between ``strength`` and ``reach * strength``, and so leaves large coefficients unshrunk.

    The fit is a local optimum. The other options are those of `Sparse`. See Fan and Li (2001).
    """

    _: KW_ONLY
    reach: float = 3.7

    label = "SCAD"

    def __post_init__(self) -> None:
        super().__post_init__()
        _require("reach", self.reach, Real, math.nextafter(2, 3), math.inf, "a number above 2")


@dataclass(frozen=True)
class MCP(Sparse):
    """A lasso that fades between 0 and ``reach * strength``, and so leaves large coefficients unshrunk.

    The fit is a local optimum. The other options are those of `Sparse`. See Zhang (2010).
    """

    _: KW_ONLY
    reach: float = 3.0

    label = "MCP"

    def __post_init__(self) -> None:
        super().__post_init__()
        _require("reach", self.reach, Real, math.nextafter(1, 2), math.inf, "a number above 1")


@dataclass(frozen=True)
class L0(Sparse):
    """Best subset: each column in the model costs ``strength``, or ``size`` says how many there are.

    A rule chooses the size. The other options are those of `Sparse`.
    """

    _: KW_ONLY
    size: int | None = None

    label = "best subset"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.size is not None:
            _require("size", self.size, Integral, 0, math.inf, "a whole number from 0")
            if self.strength != "cv":
                raise WilksError("L0 takes a strength or size=, not both. Leave one out.")


def _require(name: str, value: Any, kind: Any, least: float, most: float, rule: str) -> None:
    if isinstance(value, bool) or not (isinstance(value, kind) and least <= value <= most and value < math.inf):
        raise WilksError(f"{name} must be {rule}; got {value!r}.")
