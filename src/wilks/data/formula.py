"""Formula text as a response, terms and offsets. formulaic expands the operators."""

from __future__ import annotations

import keyword
import math
import re
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

from formulaic.errors import FormulaicError
from formulaic.parser import DefaultFormulaParser
from formulaic.parser.types import ASTNode

from wilks.data.expression import Expression
from wilks.errors import WilksError, unknown

MOST_CHARACTERS = 100_000
MOST_TERMS = 10_000
MOST_NESTING = 50

_PIECE = re.compile(
    r"""Q\(\s*(?P<quote>["'])(?P<q>.*?)(?P=quote)\s*\)|"[^"]*"|'[^']*'|`(?P<ticked>[^`]+)`|(?<![\w.])(?P<name>[^\W\d][\w.]*+)(?!\s*\()|\^"""
)
_ALIAS = re.compile(r"_wilks\d+_")
_PARSER = DefaultFormulaParser(feature_flags=DefaultFormulaParser.FeatureFlags.NONE)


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


def parse(text: str, names: Sequence[str], reserved: Collection[str] = ()) -> Formula:
    """Parse against a table's column ``names``. A dot stands for those neither ``reserved`` nor in the response."""
    if len(text) > MOST_CHARACTERS:
        raise WilksError(f"A formula may have {MOST_CHARACTERS:,} characters at most. Write 'y ~ .' for all columns.")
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

    def expression(code: str) -> Expression:
        code = code.strip()
        whole = code in aliases and not spellings[code].startswith("Q(")
        return Expression(
            code, aliases[code] if whole else _ALIAS.sub(lambda m: spellings.get(m[0], m[0]), code), aliases
        )

    left, tilde, right = _PIECE.sub(substitute, text).partition("~")
    if not (tilde and left.strip() and right.strip()):
        raise WilksError(f"A formula reads 'response ~ predictors', such as 'y ~ x + z' or 'y ~ 1'; got {text!r}.")
    response = expression(left)
    others = [name for name in names if name not in response.columns and name not in reserved]
    dot = (
        [name if plain(name) else alias(name, f"`{name}`") for name in others]
        if re.search(r"(?<![\w.])\.(?!\w)", right)
        else []
    )
    try:
        context = {"__formulaic_variables_available__": dot}
        _check_size(_PARSER.get_ast(right, context=context), len(dot), expression, known)
        parsed = sorted(_PARSER.get_terms(right, context=context).root, key=lambda term: term.degree)
    except (FormulaicError, SyntaxError, RecursionError, MemoryError) as error:
        reason = _ALIAS.sub(lambda m: spellings.get(m[0], m[0]), str(error).split("\n")[0])
        raise WilksError(
            f"The formula {text[:200]!r} could not be read: {reason} Put a name with spaces or symbols in `backticks`."
        ) from None

    shared: dict[str, Expression] = {}
    terms, offsets = [], []
    for term in parsed:
        if scales := [f.expr for f in term.factors if f.eval_method.value == "literal" and f.expr != "1"]:
            raise WilksError(f"A term cannot be multiplied by {scales[0]} directly. Write I({scales[0]} * x).")
        codes = [factor.expr for factor in term.factors if factor.eval_method.value != "literal"]
        factors = tuple(shared.get(code) or shared.setdefault(code, expression(code)) for code in codes)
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


def _check_size(tree: Any, dot: int, expression: Callable[[str], Expression], names: Collection[str]) -> None:
    """Bound the number of terms before any are made, and refuse operators that would silently do nothing."""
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
            for name in expression(str(node)).columns:
                if name not in names:
                    raise unknown("column", name, names)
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
