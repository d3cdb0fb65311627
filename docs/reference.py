"""Write docs/reference.md from the signatures and docstrings of every public name."""

import ast
import enum
import functools
import inspect
import re
import textwrap
from pathlib import Path

import wilks

PAGE = Path(__file__).with_name("reference.md")
HEAD = "# Reference\n\n`python docs/reference.py` writes this page from the docstrings. `help()` shows the same text."
SECTION = re.compile(r"^(\w[\w ]*)\n-{3,}\n", re.MULTILINE)
#: A distribution's other methods serve the fit, and are listed once, under the base class.
USERS_CALLS = {"pdf", "logpdf", "cdf", "sf", "quantile", "sample"}
PROPERTIES = (property, functools.cached_property)


def prose(doc):
    """A NumPy-style docstring as Markdown."""
    opening, *rest = SECTION.split(doc or "")
    parts = [opening.strip()]
    for title, body in zip(rest[::2], rest[1::2]):
        if title == "Examples":
            parts.append(f"```pycon\n{body.strip()}\n```")
        elif entries := re.findall(r"^(\S.*)\n((?: +.*\n?)+)", body, re.MULTILINE):
            lines = [f"- `{name}`: {' '.join(text.split())}" for name, text in entries]
            parts += [f"{title}:", "\n".join(lines)]
        else:
            parts.append(f"{title}: {body.strip()}")
    return "\n\n".join(filter(None, parts)).replace("```", "\0").replace("``", "`").replace("\0", "```")


def call(name, function):
    """The signature without annotations, whose spelling depends on the version of Python."""
    given = [p.replace(annotation=p.empty) for p in inspect.signature(function).parameters.values()]
    signature = inspect.Signature([p for p in given if p.name not in ("self", "cls")])
    return f"{name}{signature}".replace("<factory>", "...")


def lineage(cls):
    """The class and those of its bases that belong to wilks."""
    return [base for base in cls.__mro__ if base.__module__.startswith("wilks.")]


def fields(cls):
    """Each annotated attribute, with its type as written and the ``#:`` comment above it."""
    for base in reversed(lineage(cls)):
        source = textwrap.dedent(inspect.getsource(base))
        for node in ast.parse(source).body[0].body:
            if isinstance(node, ast.AnnAssign) and not node.target.id.startswith("_"):
                above = "\n".join(source.splitlines()[: node.lineno - 1])
                comment = " ".join(re.search(r"(\n *#:.*)*\Z", above)[0].replace("#:", "").split())
                yield node.target.id, f"- `{node.target.id}: {ast.unparse(node.annotation)}` {prose(comment)}".rstrip()


def members(cls, owner, only=None):
    """An entry for each public method and property, inherited ones included."""
    found = {name: member for base in reversed(lineage(cls)) for name, member in vars(base).items()}
    for name, member in sorted(found.items()):
        if (name.startswith("_") and name != "__call__") or (only is not None and name not in only):
            continue
        docs = (getattr(vars(base).get(name), "__doc__", None) for base in lineage(cls) if name in vars(base))
        text = prose(inspect.cleandoc(next(filter(None, docs), "")))
        if isinstance(member, PROPERTIES):
            yield f"**`{owner}.{name}`**\n\n{text}".rstrip()
        elif inspect.isfunction(member) or isinstance(member, classmethod | staticmethod):
            yield f"**`{call(f'{owner}.{name}', getattr(cls, name))}`**\n\n{text}".rstrip()


def entry(name, thing):
    """The paragraphs about one public name."""
    yield f"### {name}"
    if not (callable(thing) or inspect.ismodule(thing)) or not thing.__doc__:
        raise TypeError(f"{name} must be a function, a class or a module, with a docstring.")
    if inspect.isclass(thing) and is_built_by_users(thing):
        yield f"`{call(name, thing.__init__)}`"
    elif callable(thing) and not inspect.isclass(thing):
        yield f"`{call(name, thing)}`"
    yield prose(inspect.cleandoc(thing.__doc__))
    if not inspect.isclass(thing):
        return
    if issubclass(thing, enum.Enum):
        yield "\n".join(f"- `{member.name}`: {member.value}" for member in thing)
    elif wilks.dist.Distribution in thing.__mro__[1:]:
        yield "Its methods are those of [`dist.Distribution`](#distdistribution)."
        yield from members(thing, thing.__name__, only=USERS_CALLS & vars(thing).keys())
    else:
        yield "\n".join(dict(fields(thing)).values())
        yield from members(thing, thing.__name__)


def is_built_by_users(cls):
    """Results are returned, never built, so their constructors are left out."""
    models = ("wilks.models", "wilks.distributions")
    is_model = "penalt" in cls.__module__ or any(base.__module__.startswith(models) for base in lineage(cls))
    return inspect.isfunction(cls.__init__) and is_model


def page():
    """The whole reference."""
    things = {f"wilks.{name}": getattr(wilks, name) for name in sorted(wilks.__all__, key=str.lower)}
    groups = {
        "Functions": {name: thing for name, thing in things.items() if not inspect.isclass(thing)},
        "Classes": {name: thing for name, thing in things.items() if inspect.isclass(thing)},
        "Distributions": {f"dist.{name}": getattr(wilks.dist, name) for name in sorted(wilks.dist.__all__)},
    }
    parts = [HEAD]
    for title, group in groups.items():
        links = (f"[{name.split('.')[1]}](#{name.replace('.', '').lower()})" for name in group)
        parts.append(f"**{title}:** {', '.join(links)}")
    for title, group in groups.items():
        parts += [f"## {title}", *(part for name, thing in group.items() for part in entry(name, thing))]
    return "\n\n".join(filter(None, parts)) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
