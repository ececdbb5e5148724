"""A fix that a run calls for, and the rule through which the engine applies a set of them."""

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
    """The edits at the two ends of one expression. Wraps can be nested."""

    node: ast.AST
    edits: tuple[Edit, ...]


@dataclass(frozen=True, slots=True)
class Change:
    """A set of edits that can be added to another without conflict."""

    wraps: tuple[Wrap, ...] = ()
    edits: tuple[Edit, ...] = ()
    """All other edits: imports, comments and whole statements. Duplicates are dropped."""

    def __add__(self, other: "Change") -> "Change":
        wraps, edits = self.wraps + other.wraps, self.edits + other.edits
        return Change(tuple(dict.fromkeys(wraps)), tuple(dict.fromkeys(edits)))

    def __bool__(self) -> bool:
        return bool(self.wraps or self.edits)

    def spliced(self) -> list[Edit]:
        """The edits in order. Of two wraps round one expression, the later goes outside."""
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
    """What the run showed, and what the fix does about it."""

    downcast_for: int | None = field(default=None, compare=False)
    """The number of the operation for which it casts to half, if it does."""

    float32_operations: frozenset[int] = field(default=frozenset(), compare=False)
    """The numbers of the operations in the float32 region that it creates."""

    clash: Hashable | None = field(default=None, compare=False)
    """Identifies the retried operand that it fixes, if it is the fix for a clash."""

    may_be_caught: bool = field(default=False, compare=False)
    """Whether that operation is inside a `try`."""

    changes_float32: bool = field(default=False, compare=False)


def combined(parts: Sequence[RunFix]) -> RunFix:
    """One fix from several parts that only work together."""
    evidence = parts[0].message.rpartition(". ")[0]
    rest = dict.fromkeys(part.message.removeprefix(f"{evidence}. ") for part in parts)
    return RunFix(
        joined(part.change for part in parts),
        parts[0].at,
        " ".join([f"{evidence}.", *rest]),
        float32_operations=frozenset[int]().union(*(part.float32_operations for part in parts)),
    )


def _groups_by_statement(fixes: Sequence[RunFix]) -> list[list[RunFix]]:
    """Group the fixes that wrap parts of one statement, so that their wraps nest."""
    groups: list[tuple[set[ast.AST], list[RunFix]]] = []
    for fix in fixes:
        statements: set[ast.AST] = {statement_of(wrap.node) for wrap in fix.change.wraps}
        overlapping = [group for group in groups if group[0] & statements]
        groups = [group for group in groups if group not in overlapping]
        members = [member for group in overlapping for member in group[1]]
        groups.append((statements.union(*(group[0] for group in overlapping)), [*members, fix]))
    return [members for _, members in groups]


def as_rule(fixes: Sequence[RunFix], why: str = "") -> Rule:
    """A rule that proposes the fixes. It must run on the text that they were made for."""

    def proposals(_project: Project) -> Iterator[Proposal]:
        messages: dict[Site, dict[str, None]] = {}
        groups_at: dict[Site, list[RunFix]] = {}
        for group in _groups_by_statement(fixes):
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
