"""Finds what the headers declare, by scanning their preprocessed text. It knows the C++ that they use."""

import os
import re
import shlex
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path

INCLUDE = Path(__file__).resolve().parents[2] / "include"
TOKEN = re.compile(
    r"""R"(\w*)\(.*?\)\1"|"(?:\\.|[^"\\])*"|\d(?:e-|[\w'.])*|'(?:\\.|[^'\\])+'|\w+|::|->|<<|\.\.\.|\S""",
    re.DOTALL,
)
NOT_FUNCTIONS = {"alignas", "decltype", "explicit", "noexcept", "requires", "sizeof", "static_assert"}


class Group(str):
    """What a pair of brackets holds. As a string it is its opening bracket."""

    items: list[str]


@dataclass(frozen=True)
class Variable:
    """A parameter, a field or an enumerator."""

    name: str
    type: frozenset[str]
    default: str


@dataclass
class Entity:
    overloads: list[list[Variable]] = field(default_factory=list)  # of a class, its constructors
    fields: list[Variable] = field(default_factory=list)
    members: dict[str, "Entity"] = field(default_factory=dict)
    is_namespace: bool = False
    base: str = ""  # the last word in the name of what it derives from or stands for


def parse(text: str) -> list[str]:
    open_groups = [[]]
    for match in TOKEN.finditer(text):
        if match[0] in ("(", "[", "{"):
            group = Group(match[0])
            group.items = []
            open_groups[-1].append(group)
            open_groups.append(group.items)
        elif match[0] in (")", "]", "}"):
            if open_groups.pop() == ["["] and match[0] == "]":
                open_groups[-1].pop()  # an attribute
        else:
            open_groups[-1].append(match[0])
    [items] = open_groups
    return items


def spelled(items: list[str]) -> str:
    closing = {"(": ")", "[": "]", "{": "}"}
    return "".join(item + spelled(item.items) + closing[item] if item in closing else item for item in items)


def outside_angles(items: list[str]) -> Iterator[int]:
    depth = 0
    for at, item in enumerate(items):
        depth += item == "<"
        if depth == 0:
            yield at
        depth -= item == ">" and depth > 0


def variables(items: list[str]) -> list[Variable]:
    """Reads a list such as `int a = 1, b`, and leaves out a source location that has a default."""
    ends = [at for at in outside_angles(items) if items[at] == ","]
    found = []
    for start, end in zip([-1, *ends], [*ends, len(items)], strict=True):
        head = list(takewhile("=".__ne__, items[start + 1 : end]))
        default = spelled(items[start + len(head) + 2 : end]).replace("std::", "")
        words = [word for word in head if word.isidentifier()]
        if words and not default.endswith("location::current()"):
            found.append(Variable(words[-1], frozenset(words[:-1]), default))
    return found


def statements(items: list[str]) -> Iterator[list[str]]:
    start = 0
    for at, item in enumerate(items):
        goes_on = at + 1 < len(items) and items[at + 1] in (";", ",", "<<", "(", "{")
        is_label = item == ":" and items[start] in ("public", "protected", "private")
        if item == ";" or is_label or (item == "{" and not goes_on):
            yield items[start : at + 1]
            start = at + 1


def last_word_of_name(items: list[str]) -> str:
    name = takewhile(lambda item: item not in ("<", ",", "{", ";"), items)
    return [word for word in ["", *name] if word != "::"][-1]


def declare_type(scope: Entity, items: list[str]) -> None:
    """`items` starts at `struct`, `class` or `enum`."""
    is_enum = items[0] == "enum"
    name, *rest = items[2 if is_enum and items[1] == "class" else 1 :]
    if rest[0] == "::" or not name.isidentifier():
        return
    entity = scope.members.setdefault(name, Entity())
    body = next((item for item in rest if item == "{"), None)
    if body is None or rest[0] == "<":
        return
    if is_enum:
        entity.fields = variables(body.items)
        return
    entity.base = last_word_of_name(rest[rest.index(":") + 1 :]) if ":" in rest else ""
    declare_all(entity, body.items, is_public=items[0] == "struct")
    entity.overloads = entity.members.pop(name, Entity()).overloads


def declare(scope: Entity, items: list[str]) -> None:
    if items[0] == "namespace" and items[-1] == "{":
        for name in items[1:-1:2]:
            scope = scope.members.setdefault(name, Entity(is_namespace=True))
        return declare_all(scope, items[-1].items)
    if items[0] in ("friend", "namespace", "static_assert", ";"):
        return None
    for at in outside_angles(items):
        item = items[at]
        if item in ("struct", "class", "enum"):
            return declare_type(scope, items[at:])
        if item in ("using", "concept"):
            if "=" in items[at:]:
                base = last_word_of_name(items[items.index("=", at) + 1 :])
                scope.members[items[at + 1]] = Entity(base=base)
            elif scope.is_namespace and items[at + 1] != "namespace":
                scope.members.setdefault(items[-2], Entity())
            return None
        if item == "operator":
            if scope.is_namespace and items[at - 1] != "::":
                scope.members.setdefault(spelled(items[at : items.index("(", at + 2)]), Entity())
            return None
        if item == "(" and items[at - 1].isidentifier() and items[at - 1] not in NOT_FUNCTIONS:
            if at < 2 or items[at - 2] not in ("::", "~"):
                scope.members.setdefault(items[at - 1], Entity()).overloads.append(variables(item.items))
            return None
        if item in ("=", ";"):
            break
    if items[-1] == ";":
        start = next(at for at in outside_angles(items) if items[at] != "template")
        for variable in variables(items[start:-1]):
            scope.members.setdefault(variable.name, Entity())
            scope.fields += [] if "static" in items else [variable]
    return None


def declare_all(scope: Entity, items: list[str], is_public: bool = True) -> None:
    for statement in statements(items):
        if statement[-1] == ":":
            is_public = statement[0] == "public"
        elif is_public:
            declare(scope, statement)


def preprocessed() -> str:
    """Every entry header, with an empty file in place of each header of another library."""
    with tempfile.TemporaryDirectory() as stubs:
        for header in INCLUDE.rglob("*.hpp"):
            for name in re.findall(r"#\s*include <(?!dyn/)(.*?)>", header.read_text(encoding="utf-8")):
                Path(stubs, name).parent.mkdir(parents=True, exist_ok=True)
                Path(stubs, name).touch()
        command = [*shlex.split(os.environ.get("CXX", "c++")), "-std=c++20", "-E", "-P", "-nostdinc"]
        command += ["-DDLPACK_MAJOR_VERSION", f"-I{INCLUDE}", f"-I{stubs}", "-xc++", "-"]
        source = "".join(f"#include <dyn/{header.name}>\n" for header in sorted(INCLUDE.glob("dyn/*.hpp")))
        text = subprocess.run(command, input=source, encoding="utf-8", stdout=subprocess.PIPE, check=True)
    without_kernels = re.sub(r'\bR"\(.*?\)"', '""', text.stdout, flags=re.DOTALL)
    return re.sub(r"^\s*#.*", "", without_kernels, flags=re.MULTILINE)


def namespace_dyn() -> Entity:
    whole = Entity(is_namespace=True)
    declare_all(whole, parse(preprocessed()))
    return whole.members["dyn"]
