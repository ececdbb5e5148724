"""Whether data that enters torch should be cast to float32: one judgement for every way in."""

import ast
import re
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

from ampfix.analysis.frameworks.libraries import is_exported
from ampfix.analysis.frameworks.torch.digits import (
    is_small,
    leaves_torch,
    meetings,
    need_of_digits,
)
from ampfix.analysis.frameworks.torch.float64 import (
    ProgramSearch,
    float64_programs,
    float64_test,
    half_programs,
    unknown_dtype_programs,
)
from ampfix.analysis.frameworks.torch.needs import DERIVED, Need, Role
from ampfix.analysis.frameworks.torch.roles import Roles
from ampfix.analysis.library.dtypes import NAMES
from ampfix.analysis.project import cite
from ampfix.analysis.queries import query
from ampfix.analysis.syntax.definitions import definitions
from ampfix.analysis.syntax.nodes import (
    Callable,
    Def,
    brief,
    class_of,
    function_of,
    last_name,
    literal,
    module_of,
    parameters,
)
from ampfix.analysis.tensors.dtypes import dtype_of
from ampfix.analysis.tensors.facts import FLOATS, INTEGERS, Fact, Facts, all_are, first_of
from ampfix.analysis.tensors.operations import function_call, method_call
from ampfix.analysis.tensors.torch.operations import is_forward, is_module
from ampfix.analysis.values import classes
from ampfix.analysis.values.abstract import Instance
from ampfix.analysis.values.call_graph import calling_functions, own_calls
from ampfix.analysis.values.members import constructions
from ampfix.analysis.values.origins import api
from ampfix.analysis.values.references import unreadable_user

_WEIGHTED = re.compile(r"torch\.nn\.(Linear|Embedding|Conv\w+)")


@dataclass(frozen=True, slots=True)
class Verdict:
    level: Literal["safe", "unsafe"] | None
    """None when the hazard is real but a cast is not the fix."""
    message: str
    evidence: tuple[tuple[ast.AST, str], ...]
    narrows: bool
    """Whether the cast can change the numbers of a program that runs today."""
    dtype: str = ""
    """The code for the dtype that the data is to take, such as `x.dtype`, if not float32."""
    late: tuple[ast.expr, ...] = ()
    """The expressions to cast in place of the data, where it meets the model."""

    @property
    def is_certain_crash(self) -> bool:
        return self.level == "safe" and not self.narrows

    def lowered(self, level: Literal["unsafe"] | None, reason: str) -> "Verdict":
        return replace(self, level=level, message=f"{self.message} {reason}")


def with_observed(facts: Facts, seen: frozenset[str] | None, at: ast.AST) -> Facts:
    """Dtypes seen at run time settle what the source leaves open."""
    if not seen:
        return facts
    wide = next((fact.large_source for fact in facts if fact.large_source), None)
    observed = tuple(
        Fact("numpy", NAMES.get(name, "object"), at, large_source=wide) for name in sorted(seen)
    )
    return (*(fact for fact in facts if fact.dtype), *observed)


def judge(at: ast.AST, facts: Facts, roles: Roles, *, guess: bool = True) -> Verdict | None:
    """What to do with data, of which `facts` are known, that has `roles`; None for nothing.

    With `guess`, data of unknown dtype gets an unsafe cast if it seems to go to a network.
    """
    facts = tuple(fact for fact in facts if fact.dtype != "str" or len(facts) == 1) or (Fact(),)
    if all_are(facts, *FLOATS - {"float64"}) or first_of(facts, "complex", "object", "str"):
        return None
    may_be_bytes = not all_are(facts, *FLOATS)
    if roles.first(Need.DTYPE_TEST, direct=True) or (
        may_be_bytes and roles.first(Need.SCALES, direct=True)
    ):
        return None
    source = first_of(facts, "float64")
    chosen = all(map(_is_chosen, facts))
    if not source and (roles.first(Need.WEIGHT, direct=True) or (chosen and not facts[0].dtype)):
        return None
    strict = roles.first(Need.FLOAT32, Need.FLOAT, direct=True)
    if all_are(facts, *FLOATS - {"float64"}, *INTEGERS) and not strict:
        return None
    consumer = strict or roles.first(Need.FLOAT32, Need.FLOAT, Need.TARGET, Need.SPREADS)
    if all(fact.scalar for fact in facts) and not strict:
        return None
    trace = _Trace(at, source, consumer)
    programs = partial(module_of(at).project.once, float64_programs)
    if partner := roles.first(Need.FLOAT64):
        if not (source and strict and strict.need is Need.FLOAT32) or programs().at(at):
            return None
        advice = f"It also meets float64 ({cite(partner.node)}): cast a copy for the layer."
        return trace.verdict(None, advice, partner)
    exact = need_of_digits(roles) or (leaves_torch(roles) if consumer else None)
    if exact and not first_of(facts, "uint8") and not is_small(at):
        verdict = _where_it_meets(trace, facts, roles, exact)
    elif conflict := roles.first(Need.INTEGER) or _rival_cast(roles, strict):
        if programs().at(at) and not _layer_outside(programs(), roles):
            return None
        later = roles.first(Need.FLOAT32)
        if later and conflict.need is Need.INTEGER and not roles.first(Need.INTEGER, direct=True):
            advice = (
                f"Integers are derived from it ({cite(conflict.node)}), which float32 could round "
                "differently: cast it here if that is harmless, or else at the consumer."
            )
            return replace(trace, consumer=later).verdict(None, advice, conflict)
        # The author narrows it elsewhere, or needs it whole; only a certain crash is worth a word.
        if not (source and strict and strict.need is Need.FLOAT32):
            return None
        if conflict.need is Need.CAST:
            return trace.verdict("unsafe", f"It is also cast at {cite(conflict.node)}.", conflict)
        advice = f"It also serves as an integer ({conflict.label}): cast a copy for the layer."
        return trace.verdict(None, advice, conflict)
    else:
        verdict = _by_producer(trace, facts, roles, strict, guess)
    if verdict is None:
        return None
    if double := programs().at(at):
        single = _layer_outside(programs(), roles)
        if not (source and single):
            return None
        advice = f"It also serves a float64 program ({cite(double)}): cast it at the consumer."
        return replace(trace, consumer=single).verdict(None, advice)
    may_be_half = not first_of(facts, "float64", *INTEGERS) or (
        verdict.late and _is_weight(at, roles)
    )
    if may_be_half and module_of(at).project.once(half_programs).at(at):
        return None
    if verdict.level and chosen and all_are(facts, *INTEGERS):
        return verdict.lowered(None, "That dtype is asked for: change it, or cast at the consumer.")
    found = _for_any_dtype(trace, roles, verdict) if verdict.level else verdict
    if found and found.dtype and any(function_of(n) is not function_of(at) for n in verdict.late):
        return verdict.lowered(None, f"Give it the dtype of `{found.dtype}` there.")
    found = found and replace(found, late=verdict.late)
    is_fixed = found and found.level == "safe" and not found.dtype
    if found and is_fixed and (call := module_of(at).project.once(unknown_dtype_programs).at(at)):
        return found.lowered("unsafe", f"The network's dtype cannot be read ({cite(call)}).")
    if found and is_fixed and source and not found.narrows and (net := _library_network(at)):
        advice = f"Only the package's users build `{net.name}`, and they may make it float64."
        return found.lowered("unsafe", advice)
    return found


def _layer_outside(programs: ProgramSearch, roles: Roles) -> Role | None:
    """A layer that gets the data, and belongs to none of these programs."""
    layers = (role for role in roles.found if role.need is Need.FLOAT32)
    return next((role for role in layers if not programs.at(role.node)), None)


@query(bottom=None)
def _library_network(at: ast.AST) -> ast.ClassDef | None:
    """A package's public network that runs `at`, and that nothing in the repository builds."""
    function = function_of(at)
    owners = filter(None, map(class_of, calling_functions(function) if function else ()))
    networks = (cls for cls in owners if is_exported(cls) and is_module(Instance(cls)))
    return next((cls for cls in networks if not constructions(cls)), None)


def _is_chosen(fact: Fact) -> bool:
    """Whether the author has named the dtype, with `dtype=` or `astype`."""
    if not isinstance(call := fact.witness, ast.Call):
        return False
    op = function_call(call, api(call)) if api(call) else method_call(call, "numpy")
    told = op.dtype_argument
    return op.name == "astype" or (told is not None and literal(told) is not None)


def _rival_cast(roles: Roles, strict: Role | None) -> Role | None:
    """A cast elsewhere that may be the author's own fix. That of a later result is none, if a
    layer gets the data as it is or the cast widens."""
    casts = (role for role in roles.found if role.need is Need.CAST)
    if not roles.first(Need.FLOAT32):
        return next(casts, None)
    rivals = (
        role
        for role in casts
        if role.mark != DERIVED or not (strict or all_are(dtype_of(role.node), "float64"))
    )
    return next(rivals, None)


@query(False)
def _registers_buffer(function: Callable) -> bool:
    return any(last_name(call.func) == "register_buffer" for call in own_calls(function))


def _is_weight(at: ast.AST, roles: Roles) -> bool:
    """Whether `double()` and `half()` may convert the data with its network."""
    function = function_of(at)
    return bool(roles.first(Need.WEIGHT) or (function and _registers_buffer(function)))


def _for_any_dtype(trace: "_Trace", roles: Roles, verdict: Verdict) -> Verdict | None:
    """Code that is given float64 as well as float32 has to keep working in both."""
    function = function_of(trace.at)
    if _is_weight(trace.at, roles) and not verdict.late:
        return verdict
    peer = None if roles.first(Need.FLOAT32) else roles.first(Need.PEER)
    if not (peer and is_forward(function_of(peer.node))) and not float64_test(trace.at):
        weight = trace.source and _weight_of_unbuilt(function)
        return replace(verdict, dtype=f"{weight}.dtype") if weight else verdict
    if not trace.source:
        return None
    if peer and isinstance(like := peer.node, ast.Name) and function_of(like) is function:
        bindings = definitions(like)
        if bindings and all(isinstance(binding, ast.arg) for binding in bindings):
            advice = f"It must match `{like.id}`, whatever dtype that has."
            return replace(
                trace.verdict("safe", advice, peer), dtype=f"{like.id}.dtype", narrows=False
            )
    advice = "This code may also serve float64: cast it to the dtype of the tensor that it meets."
    return trace.verdict(None, advice, peer)


def _weight_of_unbuilt(function: ast.AST | None) -> str:
    """A weight that shows the dtype of a network which only the repository's users build."""
    cls = class_of(function)
    if not (cls and isinstance(function, Def) and is_forward(function)) or constructions(cls):
        return ""
    builder = classes.method(cls, "__init__")
    for statement in builder.body if builder else ():
        match statement:
            case ast.Assign(targets=[ast.Attribute(ast.Name(), name)], value=ast.Call() as made):
                if _WEIGHTED.fullmatch(api(made)):
                    return f"{parameters(function)[0].arg}.{name}.weight"
    return ""


def _where_it_meets(trace: "_Trace", facts: Facts, roles: Roles, exact: Role) -> Verdict | None:
    """For data whose digits count before, or beside, its use by the model."""
    places = meetings(roles, spreads=trace.source is not None)
    if not places:
        if any(fact.large_source for fact in facts):
            return _by_producer(trace, facts, roles, roles.first(Need.FLOAT32, direct=True), False)
        advice = f"Cast it there: its digits may count at {cite(exact.node)}."
        return trace.verdict(None, advice, exact) if trace.source and _crashes(roles) else None
    consumer = min(places.values(), key=lambda role: role.need is not Need.FLOAT32)
    use = "leaves torch" if exact.need is Need.NUMPY else "is subtracted, compared or counted"
    advice = (
        f"It also {use} ({cite(exact.node)}), which may take all its digits, so it is cast where "
        "it meets float32."
    )
    verdict = replace(trace, consumer=consumer).verdict("safe", advice, exact)
    return replace(verdict, late=tuple(places))


def _is_operation(node: ast.AST) -> bool:
    """Whether a call computes with data, and does not merely take it out of sight."""
    name = api(node)
    is_library = name.startswith(("torch.", "builtins.", "collections.", "scipy.", "sklearn."))
    return is_library and not name.startswith(("torch.utils.", "torch.save"))


def _crashes(roles: Roles) -> bool:
    uses = (role.use for role in roles.found if role.need is Need.FLOAT32 and role.use)
    return any(first_of(dtype_of(use.node, use.frame), "float64") for use in uses)


def _by_producer(
    trace: "_Trace", facts: Facts, roles: Roles, strict: Role | None, guess: bool
) -> Verdict | None:
    if wide := next((fact.large_source for fact in facts if fact.large_source), None):
        advice = (
            f"It holds epoch times ({cite(wide)}), which float32 rounds to two minutes: "
            "subtract an origin or scale them first, then cast."
        )
        return trace.verdict(None, advice) if strict else None
    if pixels := first_of(facts, "uint8"):
        if not strict or not all_are(facts, "uint8") or not pixels.kind:
            return trace.verdict("unsafe", "It may also be uint8.") if trace.source else None
        advice = "Bytes need scaling as well as a cast: choose the range, as in `.float() / 255`."
        return replace(trace, source=pixels).verdict(None, advice)
    if (trace.source or trace.consumer) and (unseen := unreadable_user(trace.at)):
        return trace.verdict("unsafe", f"{unseen}, which cannot be read, may need it as it is.")
    if trace.consumer:
        peer = None if strict else roles.first(Need.PEER)
        if peer and not roles.first(Need.FLOAT32):
            return trace.verdict(
                "unsafe", f"It must match `{peer.label}`, whose dtype is unknown.", peer
            )
        if trace.consumer.need is Need.SPREADS and not trace.source:
            return trace.verdict("unsafe", "No layer or loss shows that it has to be float32.")
        whole = first_of(facts, *INTEGERS) if all_are(facts, *INTEGERS) else None
        return replace(trace, source=trace.source or whole).verdict("safe")
    open_ended = roles.first(Need.UNKNOWN, Need.PEER)
    if not open_ended and any(role.need is not Need.WEIGHT for role in roles.found):
        return None
    if any(fact.witness and api(fact.witness) == "numpy.frombuffer" for fact in facts):
        return None
    if peer := roles.first(Need.PEER):
        return trace.verdict(
            "unsafe", f"It must match `{peer.label}`, whose dtype is unknown.", peer
        )
    if trace.source and all_are(facts, *FLOATS) and not roles.first(Need.NUMPY):
        unknown = (r.node for r in roles.found if r.need is Need.UNKNOWN and r.node is not trace.at)
        if not is_small(trace.at) and (used := next(filter(_is_operation, unknown), None)):
            return trace.verdict("unsafe", f"`{brief(used)}` ({cite(used)}) may need its digits.")
        return trace.verdict("safe")
    if trace.source or (guess and roles.seems_float()):
        return trace.verdict("unsafe", "A cast is wrong if it holds indices, a mask or bytes.")
    return None


@dataclass(frozen=True, slots=True)
class _Trace:
    at: ast.AST
    source: Fact | None
    consumer: Role | None

    def verdict(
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
