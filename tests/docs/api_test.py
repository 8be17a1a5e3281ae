"""The API reference has every public name, with its real parameters and fields, and no other."""

import re
import unittest
from collections.abc import Iterator

import declarations
import pages
from declarations import Entity, Variable

DYN = declarations.namespace_dyn()
SIGNATURE = re.compile(r"(\.?)(operator[^\w\s]+|[\w:]+)(?:<.*?>)?([({].*)?")
# What the library's own templates and the standard's look for in a class.
PROTOCOL = re.compile(r"dyn_\w+|value_type|const_iterator|kept_tensor|none")
CMAKE_TARGETS = {"dyn", "core", "io", "pch"}


def everything(scope: Entity, prefix: str = "") -> Iterator[tuple[str, Entity]]:
    """What the namespaces hold."""
    for name, entity in scope.members.items():
        if entity.is_namespace:
            yield from everything(entity, f"{prefix}{name}::")
        else:
            yield prefix + name, entity


ALL = dict(everything(DYN))
# tests/ops/manual_test.cpp checks the list of the types in dyn::op.
PUBLIC = {name: entity for name, entity in ALL.items() if not re.search(r"\b(detail|op)::", name)}


def with_bases(entity: Entity) -> Iterator[Entity]:
    yield entity
    for name, base in ALL.items():
        if name.rpartition("::")[2] == entity.base and base is not entity:
            yield from with_bases(base)


def agree(written: list[Variable], real: list[Variable], with_defaults: bool) -> bool:
    """The page may leave out a type, and a field's default."""
    return len(written) == len(real) and all(
        a.name == b.name and a.type <= b.type and (a.default == b.default or not (with_defaults or a.default))
        for a, b in zip(written, real, strict=True)
    )


def fault(candidates: list[Entity], brackets: str | None) -> str:
    if not candidates:
        return "there is no such name"
    if brackets is None:
        return ""
    [group] = declarations.parse(brackets)
    if group == "(":
        real = [overload for entity in candidates for overload in entity.overloads]
    else:
        real = [entity.fields for entity in candidates]
    if any(agree(declarations.variables(group.items), each, group == "(") for each in real):
        return ""
    choices = (", ".join(v.name + (v.default and f" = {v.default}") for v in each) for each in real)
    return "the header has " + " or ".join(f"({choice})" for choice in dict.fromkeys(choices))


def read_reference() -> tuple[set[str], list[str]]:
    """The names that it lists, and its faults. `.member` is of the names in the latest row that has any."""
    listed, faults, owners = set(), [], []
    for row in pages.table_rows(pages.ROOT / "docs/api.md"):
        spans = pages.code_spans(row.get("Name", ""))
        owners = owners if spans and spans[0].startswith(".") else []
        for span in spans:
            dot, name, brackets = SIGNATURE.fullmatch(span).groups()
            if not dot:
                owners.append(name)
            for owner in owners if dot else [name]:
                found = list(with_bases(PUBLIC[owner])) if owner in PUBLIC else []
                if dot:
                    found = [each.members[name] for each in found if name in each.members]
                elif brackets and brackets[0] == "{":
                    listed |= {f"{name}::{field.name}" for each in found for field in each.fields}
                listed.add(f"{owner}::{name}" if dot else name)
                if problem := fault(found, brackets):
                    faults.append(f"{owner if dot else ''}{span}: {problem}")
    return listed, faults


class Reference(unittest.TestCase):
    maxDiff = None

    def test_has_every_public_name_and_member(self) -> None:
        wanted = set(PUBLIC)
        for name, entity in PUBLIC.items():
            wanted |= {f"{name}::{member}" for member in entity.members if not PROTOCOL.fullmatch(member)}
        self.assertEqual(sorted(wanted - read_reference()[0]), [], "add these to docs/api.md")

    def test_agrees_with_the_headers(self) -> None:
        self.assertEqual(read_reference()[1], [], "correct these in docs/api.md")

    def test_no_page_names_what_is_gone(self) -> None:
        gone = []
        for page in pages.PAGES:
            for name in re.findall(r"\bdyn::(?!operator)(\w+(?:::\w+)*)", pages.prose(page)):
                scope = DYN
                for word in name.split("::"):
                    scope = scope.members.get(word) if scope and scope.is_namespace else scope
                if scope is None and name not in CMAKE_TARGETS:
                    gone.append(f"{page.name}: dyn::{name}")
        self.assertEqual(gone, [])


if __name__ == "__main__":
    unittest.main()
