"""Formula text as a response, terms and offsets. formulaic expands the operators, if there is any but +."""

from __future__ import annotations

import functools
import keyword
import math
import re
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

from wilks.data.equation import ticked
from wilks.data.expression import Expression
from wilks.errors import WilksError, unknown

MOST_CHARACTERS = 100_000
MOST_TERMS = 10_000
MOST_NESTING = 50

_PIECE = re.compile(
    r"""Q\(\s*(?P<quote>["'])(?P<q>.*?)(?P=quote)\s*\)|"[^"]*"|'[^']*'|`(?P<ticked>[^`]+)`|(?<![\w.])(?P<name>[^\W\d][\w.]*+)(?!\s*\()|\^"""
)
_DOT = re.compile(r"(?<![\w.])\.(?!\w)")
_ALIAS = re.compile(r"_wilks\d+_")
_SIMPLE_TERM = re.compile(r"(?P<calls>(?:[A-Za-z]\w*\()*)[A-Za-z_]\w*(?P<ends>\)*)", re.ASCII)


class Formula(NamedTuple):
    """A parsed formula. Each term is a product of expressions; the intercept is the empty product."""

    text: str
    response: Expression
    terms: list[tuple[Expression, ...]]
    offsets: list[Expression]
    #: The columns that it mentions and those that a dot leaves out, which is what parsing it again needs.
    names: list[str]
    reserved: list[str]

    @property
    def predictors(self) -> list[str]:
        """The columns that the right-hand side uses."""
        expressions = [*(factor for term in self.terms for factor in term), *self.offsets]
        return list(dict.fromkeys(name for expression in expressions for name in expression.columns))


def has_dot(text: str) -> bool:
    """Whether a dot stands alone, for all the other columns, and not in a name or a number."""
    return bool(_DOT.search(text))


def parse(text: str, names: Sequence[str], reserved: Collection[str] = ()) -> Formula:
    """Parse against a table's column ``names``. A dot stands for those neither ``reserved`` nor in the response."""
    if len(text) > MOST_CHARACTERS:
        raise WilksError(f"A formula may have {MOST_CHARACTERS:,} characters at most. Write 'y ~ .' for all columns.")
    text = ticked(text, names)
    aliases: dict[str, str] = {}
    spellings: dict[str, str] = {}
    keys: dict[str, str] = {}
    known = dict.fromkeys(names)

    def alias(name: str, spelling: str) -> str:
        key = keys.setdefault(name, f"_wilks{len(keys)}_")
        aliases[key], spellings[key] = name, spellings.get(key, spelling)
        return key

    def plain(name: str) -> bool:
        return name.isascii() and name.isidentifier() and not keyword.iskeyword(name) and not name[0].isupper()

    def substitute(match: re.Match[str]) -> str:
        if (name := match["q"] or match["ticked"]) is not None:
            return alias(name, match[0])
        if match["name"] in known and not plain(match["name"]):
            return alias(match["name"], match[0])
        return "**" if match[0] == "^" else match[0]

    def spelled(code: str) -> str:
        return _ALIAS.sub(lambda match: spellings.get(match[0], match[0]), code)

    @functools.cache
    def expression(code: str) -> Expression:
        whole = code in aliases and not spellings[code].startswith("Q(")
        return Expression(code, aliases[code] if whole else spelled(code), aliases)

    def checked(code: str) -> Expression:
        for name in (found := expression(code.strip())).columns:
            if name not in known:
                raise unknown("column", name, known)
        return found

    left, tilde, right = _PIECE.sub(substitute, text).partition("~")
    if not (tilde and left.strip() and right.strip()):
        raise WilksError(f"A formula reads 'response ~ predictors', such as 'y ~ x + z' or 'y ~ 1'; got {text!r}.")
    response = expression(left.strip())
    others = [name for name in names if name not in response.columns and name not in reserved]
    dot = [name if plain(name) else alias(name, f"`{name}`") for name in others] if has_dot(right) else []
    try:
        products = _sum(right, dot) or _expanded(right, dot, checked)
    except SyntaxError as error:
        raise WilksError(
            f"The formula {text[:200]!r} could not be read: {spelled(error.msg)} Put a name with spaces or symbols in "
            "`backticks`."
        ) from None

    terms, offsets = [], []
    for codes in products:
        factors = tuple(map(checked, codes))
        if any(factor.function == "offset" for factor in factors):
            if len(factors) > 1:
                raise WilksError("An offset cannot be part of an interaction. Write offset(a * b).")
            offsets.append(factors[0])
        elif any(factor.label == response.label for factor in factors):
            raise WilksError(f"{response.label!r} is on both sides of the formula. Remove it from the right.")
        else:
            terms.append(factors)
    dotted = set(others if dot else ())
    mentioned = [name for name in names if name in dotted or name in text]
    return Formula(text, response, terms, offsets, mentioned, list(reserved))


def _sum(right: str, dot: list[str]) -> list[list[str]] | None:
    """The terms of a plain sum such as ``x + log(z)``. Most formulas are one, and formulaic is slow to load."""
    codes = [code for piece in map(str.strip, right.split("+")) for code in (dot if piece == "." else [piece])]
    codes = [code for code in dict.fromkeys(codes) if code != "1"]
    simple = all((m := _SIMPLE_TERM.fullmatch(code)) and m["calls"].count("(") == len(m["ends"]) for code in codes)
    return [[], *([code] for code in codes)] if simple and len(codes) < MOST_TERMS else None


def _expanded(right: str, dot: list[str], expression: Callable[[str], Expression]) -> list[list[str]]:
    """The factors of each term, by rising degree."""
    from formulaic.errors import FormulaicError
    from formulaic.parser import DefaultFormulaParser

    parser = DefaultFormulaParser(feature_flags=DefaultFormulaParser.FeatureFlags.NONE)
    context = {"__formulaic_variables_available__": dot}
    try:
        _check_size(parser.get_ast(right, context=context), len(dot), expression)
        terms = sorted(parser.get_terms(right, context=context).root, key=lambda term: term.degree)
    except (FormulaicError, SyntaxError, RecursionError, MemoryError) as error:
        raise SyntaxError(str(error).split("\n")[0]) from None
    for factor in (factor for term in terms for factor in term.factors):
        if factor.eval_method.value == "literal" and factor.expr != "1":
            raise WilksError(f"A term cannot be multiplied by {factor.expr} directly. Write I({factor.expr} * x).")
    return [[factor.expr for factor in term.factors if factor.eval_method.value != "literal"] for term in terms]


def _check_size(tree: Any, dot: int, expression: Callable[[str], Expression]) -> None:
    """Bound the number of terms before any are made, and refuse operators that would silently do nothing."""
    from formulaic.parser.types import ASTNode

    nodes, counts = [(tree, 0)], {}
    for node, depth in nodes:
        if isinstance(node, ASTNode):
            nested = depth + (node.operator.symbol not in "+-")
            nodes += [(argument, nested) for argument in node.args]
        if depth > MOST_NESTING:
            raise WilksError(f"A formula may nest {MOST_NESTING} operators deep at most.")
    for node, _ in reversed(nodes):
        if not isinstance(node, ASTNode):
            counts[id(node)] = 1.0
            # A term that is subtracted never reaches the table, so a misspelling would go unnoticed.
            expression(str(node))
            continue
        symbol, arguments = node.operator.symbol, list(node.args)
        sizes = [counts[id(argument)] for argument in arguments]
        if symbol == "**" and sizes[0] == 1:
            base = "x" if isinstance(arguments[0], ASTNode) else expression(str(arguments[0])).label
            raise WilksError(
                f"In a formula, ** and ^ make interactions, not powers. For a power write I({base}**{arguments[1]})."
            )
        if symbol == "-" and str(arguments[-1]).startswith("offset("):
            raise WilksError("Subtracting an offset would drop it. Write + offset(-x).")
        if symbol == "**":
            power = int(min(float(str(arguments[1])) if str(arguments[1]).isdigit() else 1, 30))
            # formulaic forms every ordered product before it merges them, which must be bounded too.
            distinct = sum(math.comb(int(sizes[0]), k) for k in range(1, power + 1))
            counts[id(node)] = sizes[0] ** power if sizes[0] ** power > 10 * MOST_TERMS else distinct
        else:
            counts[id(node)] = (
                dot if symbol == "." else math.prod(sizes) * (symbol in "*:") + sum(sizes) * (symbol != ":")
            )
        if counts[id(node)] > MOST_TERMS:
            raise WilksError(f"The formula expands to more than {MOST_TERMS:,} terms. Use fewer interactions.")
