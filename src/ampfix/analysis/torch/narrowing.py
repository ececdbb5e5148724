"""Whether data that enters torch should be cast to float32: one judgement for every way in."""

import ast
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Literal

from ampfix.analysis import classes
from ampfix.analysis.facts import FLOATS, INTEGERS, Fact, Facts, all_are, first_of
from ampfix.analysis.flow import Flow
from ampfix.analysis.nodes import (
    Loop,
    brief,
    contains,
    enclosing,
    function_of,
    literal,
    method_call_on,
    module_of,
    parent,
    passed_to,
    position,
    scope_of,
)
from ampfix.analysis.origins import api
from ampfix.analysis.project import cite
from ampfix.analysis.reaching import definitions, reads
from ampfix.analysis.references import readers, unreadable_user
from ampfix.analysis.tables.dtypes import NAMES
from ampfix.analysis.torch.float64 import float64_programs
from ampfix.analysis.torch.roles import Need, Role, Roles
from ampfix.rule import Fix, Proposal
from ampfix.sources.source import Edit

_IN_PLACE = ("fill", "sort", "put", "resize", "itemset", "partition")


@dataclass(frozen=True, slots=True)
class Verdict:
    level: Literal["safe", "unsafe"] | None
    """None when the hazard is real but a cast is not the cure."""
    message: str
    evidence: tuple[tuple[ast.AST, str], ...]
    narrows: bool
    """Whether the cast can change the numbers of a program that runs today."""

    def proposal(self, at: ast.AST, cast: Iterable[Edit]) -> Proposal:
        fix = Fix.of(cast, safe=self.level == "safe", changes_float32=self.narrows)
        return Proposal(at, self.message, fix if self.level else None, self.evidence)


def with_observed(facts: Facts, seen: frozenset[str] | None, at: ast.AST) -> Facts:
    """Dtypes seen at run time settle what the source leaves open."""
    if not seen:
        return facts
    wide = next((fact.wide for fact in facts if fact.wide), None)
    observed = tuple(
        Fact("numpy", NAMES.get(name, "object"), at, wide=wide) for name in sorted(seen)
    )
    return (*(fact for fact in facts if fact.dtype), *observed)


def judge(at: ast.AST, facts: Facts, roles: Roles, *, guess: bool = True) -> Verdict | None:
    """What to do with data, of which `facts` are known, that has `roles`; None for nothing.

    With `guess`, data of which neither end is known gets an unsafe cast.
    """
    facts = tuple(fact for fact in facts if fact.dtype != "str" or len(facts) == 1) or (Fact(),)
    if all_are(facts, *FLOATS - {"float64"}) or first_of(facts, "complex", "object", "str"):
        return None
    if roles.first(Need.DTYPE_TEST, Need.FLOAT64, direct=True) or roles.first(Need.FLOAT64):
        return None
    source = first_of(facts, "float64")
    strict = roles.first(Need.FLOAT32, Need.FLOAT, direct=True)
    if all_are(facts, *FLOATS - {"float64"}, *INTEGERS) and not strict:
        return None
    consumer = strict or roles.first(Need.FLOAT32, Need.FLOAT, Need.TARGET, Need.SPREADS)
    if all(fact.scalar for fact in facts) and not strict:
        return None
    story = _Story(at, source, consumer)
    if conflict := roles.first(Need.INTEGER, Need.CAST):
        later = roles.first(Need.FLOAT32)
        if later and conflict.need is Need.INTEGER and not roles.first(Need.INTEGER, direct=True):
            advice = (
                f"Integers are derived from it ({cite(conflict.node)}), which float32 could round "
                "differently: cast it here if that is harmless, or else at the consumer."
            )
            return replace(story, consumer=later).told(None, advice, conflict)
        # The author narrows it elsewhere, or needs it whole; only a certain crash is worth a word.
        if not (source and strict and strict.need is Need.FLOAT32):
            return None
        if conflict.need is Need.CAST:
            return story.told("unsafe", f"It is also cast at {cite(conflict.node)}.", conflict)
        advice = f"It also serves as an integer ({conflict.label}): cast a copy for the layer."
        return story.told(None, advice, conflict)
    programs = module_of(at).project.once(float64_programs)
    if double := programs.at(at):
        if (
            programs.only(at)
            or not (source and strict)
            or (programs.at(strict.node) and programs.only(strict.node))
        ):
            return None
        return story.told(
            None, f"It also serves a float64 program ({cite(double)}): cast at the consumer."
        )
    return _by_producer(story, facts, roles, strict, guess)


def _by_producer(
    story: "_Story", facts: Facts, roles: Roles, strict: Role | None, guess: bool
) -> Verdict | None:
    if wide := next((fact.wide for fact in facts if fact.wide), None):
        advice = (
            f"It holds epoch times ({cite(wide)}), which float32 rounds to two minutes: "
            "subtract an origin or scale them first, then cast."
        )
        return story.told(None, advice) if strict else None
    if pixels := first_of(facts, "uint8"):
        if not strict or not all_are(facts, "uint8") or not pixels.kind:
            return story.told("unsafe", "It may also be uint8.") if story.source else None
        advice = "Bytes need scaling as well as a cast: choose the range, as in `.float() / 255`."
        return replace(story, source=pixels).told(None, advice)
    if (story.source or story.consumer) and (unseen := unreadable_user(story.at)):
        return story.told("unsafe", f"{unseen}, which cannot be read, may need it as it is.")
    if story.consumer:
        peer = None if strict else roles.first(Need.PEER)
        if peer and not roles.first(Need.FLOAT32):
            return story.told(
                "unsafe", f"It must match `{peer.label}`, whose dtype is unknown.", peer
            )
        if story.consumer.need is Need.SPREADS and not story.source:
            return story.told("unsafe", "No layer or loss shows that it has to be float32.")
        whole = first_of(facts, *INTEGERS) if all_are(facts, *INTEGERS) else None
        return replace(story, source=story.source or whole).told("safe")
    open_ended = roles.first(Need.UNKNOWN, Need.PEER)
    if roles.found and not open_ended:
        return None
    if peer := roles.first(Need.PEER):
        return story.told("unsafe", f"It must match `{peer.label}`, whose dtype is unknown.", peer)
    if story.source and all_are(facts, *FLOATS) and not roles.first(Need.NUMPY):
        return story.told("safe")
    if story.source or (guess and not roles.is_suspect()):
        return story.told("unsafe", "A cast is wrong if it holds indices, a mask or bytes.")
    return None


@dataclass(frozen=True, slots=True)
class _Story:
    at: ast.AST
    source: Fact | None
    consumer: Role | None

    def told(
        self, level: Literal["safe", "unsafe"] | None, advice: str = "", role: Role | None = None
    ) -> Verdict:
        evidence: list[tuple[ast.AST, str]] = []
        start = "Data of unknown dtype, perhaps float64,"
        if self.source and (witness := self.source.witness or self.at):
            dtype = {"int64": "integer data", "int16": "integer data"}.get(
                self.source.dtype, self.source.dtype
            )
            made = f"`{brief(witness)}`"
            start = f"{dtype} from {made} ({cite(witness)})"
            evidence.append((witness, f"{made} gives {dtype}"))
        end = "enters torch, where autocast leaves float64 as it is"
        if consumer := self.consumer:
            end = f"reaches {consumer.label} ({cite(consumer.node)})"
            needs = "needs float32" if consumer.need is Need.FLOAT32 else "would compute in float64"
            evidence.append((consumer.node, f"{consumer.label} {needs}"))
        if role:
            evidence.append((role.node, f"also used by {role.label}"))
        crashes = bool(consumer and consumer.need is Need.FLOAT32)
        return Verdict(level, f"{start} {end}. {advice}".strip(), tuple(evidence), not crashes)


def shares_writes(call: ast.Call, array: ast.expr, roles: Roles) -> bool:
    """Whether an array and the tensor that views it pass writes on, which a copy would lose."""
    while isinstance(array, ast.Subscript) or (
        isinstance(array, ast.Attribute) and array.attr == "T"
    ):
        array = array.value
    others = [n for n in _aliases(array) if n is not array and _key(n) in (None, _key(array))]
    if roles.first(Need.WRITES) and any(_runs_after(node, call) for node in others):
        return True
    writes = [node for node in others if _is_written(node) and _runs_after(node, call)]
    if not writes:
        return False
    readers_ = [use.node for use in Flow([call])] if not _is_kept(call) else None
    return readers_ is None or any(
        function_of(write) is function_of(reader) and _runs_after(reader, write, call)
        for write in writes
        for reader in readers_
    )


def _key(holder: ast.AST) -> str | None:
    """The name that is looked up in `holder`, if it is a dict of arrays."""
    above = parent(holder)
    key = literal(above.slice) if isinstance(above, ast.Subscript) else None
    return key if isinstance(key, str) else None


def _aliases(array: ast.expr) -> Iterator[ast.AST]:
    if isinstance(array, ast.Name):
        bindings = definitions(array)
        for binding in bindings:
            yield from readers(binding)
            if isinstance(binding, ast.arg):
                # The caller still has it.
                yield binding
    elif isinstance(array, ast.Attribute):
        function = function_of(array)
        cls = scope_of(function).node if function else None
        if isinstance(cls, ast.ClassDef):
            yield from (use.node for use in classes.accesses(cls, array.attr))


def _is_written(node: ast.AST) -> bool:
    above = parent(node)
    while isinstance(above, ast.Subscript) and above.value is node:
        if isinstance(above.ctx, ast.Store):
            return True
        node, above = above, parent(above)
    if isinstance(above, ast.AugAssign):
        return above.target is node
    if passed := passed_to(node):
        fills = api(passed[0]) in ("numpy.copyto", "numpy.random.shuffle")
        return passed[1] == "out" or (fills and passed[1] == 0)
    return (method_call_on(node) or ("",))[0] in _IN_PLACE


def _runs_after(node: ast.AST, earlier: ast.AST, unless_again: ast.AST | None = None) -> bool:
    """Whether `node` can run after `earlier`, without `unless_again` being run in between."""
    if function_of(node) is not function_of(earlier) or isinstance(node, ast.arg):
        return True
    loops = (above for above in enclosing(earlier) if isinstance(above, Loop))
    return position(node) > position(earlier) or any(
        contains(loop, node) and not (unless_again and contains(loop, unless_again))
        for loop in loops
    )


def _is_kept(call: ast.Call) -> bool:
    """Whether the tensor is stored in an attribute, or in a global that a function reads."""
    above = parent(call)
    for target in above.targets if isinstance(above, ast.Assign) else []:
        if isinstance(target, ast.Attribute):
            return True
        if isinstance(target, ast.Name):
            return any(function_of(read) is not function_of(call) for read in reads(target))
    return False
