"""One edit that a run calls for, and the rule through which the engine makes a set of them."""

import ast
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from ampfix.analysis.project import Project
from ampfix.analysis.syntax.nodes import end_of, module_of, start_of, statement_of
from ampfix.edits.nesting import nested
from ampfix.rule import Fix, Proposal, Rule, Site
from ampfix.sources.source import Edit

RULE = "repair"
_SUMMARY = "Fix what a run in mixed precision showed."


@dataclass(frozen=True, slots=True)
class Wrap:
    """Edits at the two ends of one expression. Wraps compose, inner within outer."""

    node: ast.AST
    edits: tuple[Edit, ...]


@dataclass(frozen=True, slots=True)
class Change:
    wraps: tuple[Wrap, ...] = ()
    edits: tuple[Edit, ...] = ()
    """The rest, of which equal ones are made once: imports, comments and whole statements."""

    def __add__(self, other: "Change") -> "Change":
        wraps, edits = self.wraps + other.wraps, self.edits + other.edits
        return Change(tuple(dict.fromkeys(wraps)), tuple(dict.fromkeys(edits)))

    def __bool__(self) -> bool:
        return bool(self.wraps or self.edits)

    def spliced(self) -> list[Edit]:
        """Of two wraps round one expression, the later goes outside."""
        inner_first = sorted(self.wraps, key=lambda wrap: end_of(wrap.node) - start_of(wrap.node))
        wraps = nested(wrap.edits for wrap in inner_first)
        # At one offset, a wrap closes before a new line, and opens after it.
        opens = [edit for edit in wraps if edit.text.endswith("(")]
        closes = [edit for edit in wraps if not edit.text.endswith("(")]
        return [*closes, *self.edits, *opens]


def wrapped(node: ast.AST, edits: Iterable[Edit], imports: Iterable[Edit] = ()) -> Change:
    return Change((Wrap(node, tuple(edits)),), tuple(imports))


def edited(*edits: Iterable[Edit]) -> Change:
    return Change((), tuple(edit for group in edits for edit in group))


def joined(changes: Iterable[Change]) -> Change:
    return sum(changes, Change())


@dataclass(frozen=True, slots=True)
class RunFix:
    change: Change
    at: ast.AST = field(compare=False)
    message: str = field(compare=False)
    """What the run showed, and what is done about it."""

    narrows: int | None = field(default=None, compare=False)
    """The operation for whose sake it casts to half, if it does."""

    float32_operations: frozenset[int] = field(default=frozenset(), compare=False)
    """The operations of the float32 region that it makes."""

    retries: Hashable | None = field(default=None, compare=False)
    """The operand whose operation was seen to fail without it, if there is one."""

    may_be_caught: bool = field(default=False, compare=False)
    """Whether that operation stands in a `try`."""

    changes_float32: bool = field(default=False, compare=False)


def combined(parts: Sequence[RunFix]) -> RunFix:
    """One edit of several parts, which are of use only together."""
    evidence = parts[0].message.rpartition(". ")[0]
    rest = dict.fromkeys(part.message.removeprefix(f"{evidence}. ") for part in parts)
    return RunFix(
        joined(part.change for part in parts),
        parts[0].at,
        " ".join([f"{evidence}.", *rest]),
        float32_operations=frozenset[int]().union(*(part.float32_operations for part in parts)),
    )


def _decisions(fixes: Sequence[RunFix]) -> list[list[RunFix]]:
    """Fixes that wrap parts of one statement are made together, so that the wraps nest."""
    groups: list[tuple[set[ast.AST], list[RunFix]]] = []
    for fix in fixes:
        statements: set[ast.AST] = {statement_of(wrap.node) for wrap in fix.change.wraps}
        near = [group for group in groups if group[0] & statements]
        groups = [group for group in groups if group not in near]
        members = [member for group in near for member in group[1]]
        groups.append((statements.union(*(group[0] for group in near)), [*members, fix]))
    return [members for _, members in groups]


def as_rule(fixes: Sequence[RunFix], why: str = "") -> Rule:
    """The engine must run it on the text that the fixes were made for."""

    def proposals(_project: Project) -> Iterator[Proposal]:
        messages: dict[Site, dict[str, None]] = {}
        groups_at: dict[Site, list[RunFix]] = {}
        for group in _decisions(fixes):
            for fix in group:
                site = Site(module_of(fix.at).path, start_of(fix.at))
                messages.setdefault(site, {})[fix.message] = None
                groups_at.setdefault(site, []).extend(group)
        for site, group in groups_at.items():
            edits = joined(fix.change for fix in group).spliced()
            whole = Fix.of(edits, changes_float32=any(fix.changes_float32 for fix in group))
            yield Proposal(site, " ".join(messages[site]), whole)

    return Rule(
        RULE,
        f"{_SUMMARY}\n\n{why}",
        lambda _project, _module: (),
        starts_in=lambda _project: (),
        survey=proposals,
        severity="wrong-numbers",
    )
