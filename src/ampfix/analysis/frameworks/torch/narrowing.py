"""Whether data that enters torch should be cast to float32, however it enters."""

import ast
import re
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from ampfix.analysis.frameworks.libraries import is_exported
from ampfix.analysis.frameworks.torch.consumers import DERIVED, Consumer, Usage
from ampfix.analysis.frameworks.torch.float64 import (
    float64_program,
    float64_test,
    half_program,
    unknown_dtype_program,
)
from ampfix.analysis.frameworks.torch.roles import Roles
from ampfix.analysis.frameworks.torch.sensitivity import (
    cast_sites,
    first_export,
    first_sensitive_use,
    is_small,
)
from ampfix.analysis.library.dtypes import NAMES
from ampfix.analysis.library.torch import COMPUTING, STORING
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
    parameters,
)
from ampfix.analysis.tensors.dtypes import dtype_of
from ampfix.analysis.tensors.facts import FLOATS, INTEGERS, UNKNOWN, Fact, Facts, all_are, first_of
from ampfix.analysis.tensors.operations import function_call, method_call
from ampfix.analysis.tensors.torch.operations import is_forward, is_module
from ampfix.analysis.values import classes
from ampfix.analysis.values.abstract import Instance
from ampfix.analysis.values.call_graph import calling_functions, own_calls
from ampfix.analysis.values.members import constructions
from ampfix.analysis.values.origins import api
from ampfix.analysis.values.references import unreadable_user

_NARROW_FLOATS = FLOATS - {"float64"}
_WEIGHTED = re.compile(r"torch\.nn\.(Linear|Embedding|Conv\w+)")


@dataclass(frozen=True, slots=True)
class CastDecision:
    level: Literal["safe", "unsafe"] | None
    """None when the hazard is real but a cast is not the fix."""
    message: str
    evidence: tuple[tuple[ast.AST, str], ...]
    narrows: bool
    """Whether the cast can change the numbers of a program that runs today."""
    dtype: str = ""
    """The code for the dtype that the data is to take, such as `x.dtype`, if not float32."""
    sites: tuple[ast.expr, ...] = ()
    """Where the data reaches the model, if it is cast there and not where it enters torch."""

    @property
    def is_certain_crash(self) -> bool:
        return self.level == "safe" and not self.narrows

    def downgraded(self, level: Literal["unsafe"] | None, reason: str) -> "CastDecision":
        return replace(self, level=level, message=f"{self.message} {reason}")


class _Data(NamedTuple):
    """Data that enters torch at `at`."""

    at: ast.AST
    facts: Facts
    roles: Roles
    source: Fact | None
    """The fact that a message starts from: the float64 one, if there is one."""
    strict: Consumer | None
    """A consumer that gets the values unchanged, and raises unless they are floats or float32."""
    consumer: Consumer | None
    """The consumer that a message names."""

    @property
    def crashes_layer(self) -> bool:
        return bool(self.source and self.strict and self.strict.usage is Usage.FLOAT32)

    def decide(
        self,
        level: Literal["safe", "unsafe"] | None,
        advice: str = "",
        other: Consumer | None = None,
    ) -> CastDecision:
        """`other` is a second consumer, which `advice` is about."""
        evidence: list[tuple[ast.AST, str]] = []
        start = "Data of unknown dtype, perhaps float64,"
        if source := self.source:
            witness = source.witness or self.at
            dtype = "integer data" if source.dtype in ("int64", "int16") else source.dtype
            start = f"{dtype} from `{brief(witness)}` ({cite(witness)})"
            evidence.append((witness, f"`{brief(witness)}` gives {dtype}"))
        end = "enters torch, where autocast leaves float64 as it is"
        crashes = bool(self.consumer and self.consumer.usage is Usage.FLOAT32)
        if consumer := self.consumer:
            end = f"reaches {consumer.label} ({cite(consumer.node)})"
            effect = "needs float32" if crashes else "would compute in float64"
            evidence.append((consumer.node, f"{consumer.label} {effect}"))
        if other:
            evidence.append((other.node, f"also used by {other.label}"))
        return CastDecision(level, f"{start} {end}. {advice}".strip(), tuple(evidence), not crashes)


def with_observed(facts: Facts, seen: frozenset[str] | None, at: ast.AST) -> Facts:
    """Dtypes seen at run time settle what the source leaves open."""
    if not seen:
        return facts
    large = _large_source(facts)
    observed = (Fact("numpy", NAMES.get(n, "object"), at, large_source=large) for n in sorted(seen))
    return (*(fact for fact in facts if fact.dtype), *observed)


def _large_source(facts: Facts) -> ast.AST | None:
    return next((fact.large_source for fact in facts if fact.large_source), None)


def judge(at: ast.AST, facts: Facts, roles: Roles, *, guess: bool = True) -> CastDecision | None:
    """Whether to cast data with the dtypes `facts` and the consumers `roles`; None to leave it.

    With `guess`, data of unknown dtype gets an unsafe cast if it seems to go to a network.
    """
    facts = tuple(fact for fact in facts if fact.dtype != "str" or len(facts) == 1) or UNKNOWN
    strict = roles.first(Usage.FLOAT32, Usage.FLOAT, direct=True)
    consumer = strict or roles.first(Usage.FLOAT32, Usage.FLOAT, Usage.LOSS_TARGET, Usage.PROMOTES)
    data = _Data(at, facts, roles, first_of(facts, "float64"), strict, consumer)
    if _needs_no_cast(data):
        return None
    # A conflict is a consumer that rules out a plain cast.
    if conflict := roles.first(Usage.FLOAT64):
        advice = f"It also meets float64 ({cite(conflict.node)}): cast a copy for the layer."
        decision = data.decide(None, advice, conflict) if data.crashes_layer else None
    elif sensitive := _sensitive_consumer(data):
        decision = _cast_at_model(data, sensitive)
    elif conflict := roles.first(Usage.INTEGER) or _existing_cast(data):
        decision = _with_conflict(data, conflict)
    else:
        decision = _cast_at_source(data, guess)
    if decision is None:
        return None
    if double := float64_program(at):
        return _in_float64_program(data, decision, double, conflict)
    return decision if conflict else _adapted(data, decision)


def _needs_no_cast(data: _Data) -> bool:
    """Whether the dtype is harmless, or is one that the author or a consumer depends on."""
    facts, roles = data.facts, data.roles
    if all_are(facts, *_NARROW_FLOATS) or first_of(facts, "complex", "object", "str"):
        return True
    is_scaled = not all_are(facts, *FLOATS) and roles.first(Usage.SCALES, direct=True)
    if is_scaled or roles.first(Usage.DTYPE_TEST, direct=True):
        return True
    is_option = not facts[0].dtype and all(map(_is_explicit, facts))
    if not data.source and (is_option or roles.first(Usage.PARAMETER, direct=True)):
        return True
    never_promotes = all_are(facts, *_NARROW_FLOATS, *INTEGERS) or all(f.scalar for f in facts)
    return never_promotes and not data.strict


def _is_explicit(fact: Fact) -> bool:
    """Whether the author has named the dtype, with `dtype=` or `astype`."""
    if not isinstance(call := fact.witness, ast.Call):
        return False
    op = function_call(call, api(call)) if api(call) else method_call(call, "numpy")
    dtype = op.dtype_argument
    return op.name == "astype" or (dtype is not None and literal(dtype) is not None)


def _sensitive_consumer(data: _Data) -> Consumer | None:
    """A consumer whose result could change if it got the data in float32."""
    found = first_sensitive_use(data.roles) or (first_export(data.roles) if data.consumer else None)
    return found if found and not first_of(data.facts, "uint8") and not is_small(data.at) else None


def _cast_at_model(data: _Data, sensitive: Consumer) -> CastDecision | None:
    """For data that another consumer needs in full precision."""
    sites = cast_sites(data.roles, promotions=data.source is not None)
    if not sites:
        if _large_source(data.facts):
            strict = data.roles.first(Usage.FLOAT32, direct=True)
            return _cast_at_source(data._replace(strict=strict), guess=False)
        advice = f"Cast it there: its digits may count at {cite(sensitive.node)}."
        crashes = data.source and _layer_gets_float64(data.roles)
        return data.decide(None, advice, sensitive) if crashes else None
    consumer = min(sites.values(), key=lambda one: one.usage is not Usage.FLOAT32)
    is_export = sensitive.usage is Usage.EXPORTS
    use = "leaves torch" if is_export else "is subtracted, compared or counted"
    advice = (
        f"It also {use} ({cite(sensitive.node)}), which may take all its digits, so it is cast "
        "where it meets float32."
    )
    decision = data._replace(consumer=consumer).decide("safe", advice, sensitive)
    return replace(decision, sites=tuple(sites))


def _layer_gets_float64(roles: Roles) -> bool:
    uses = (consumer.use for consumer in roles.having(Usage.FLOAT32) if consumer.use)
    return any(first_of(dtype_of(use.node, use.frame), "float64") for use in uses)


def _existing_cast(data: _Data) -> Consumer | None:
    """A cast elsewhere that may be the author's own fix. The cast of a later result does not
    count if a layer gets the data unchanged, or if it is to float64."""
    for cast in data.roles.having(Usage.CAST):
        is_later = cast.mark == DERIVED and data.roles.first(Usage.FLOAT32)
        if not (is_later and (data.strict or all_are(dtype_of(cast.node), "float64"))):
            return cast
    return None


def _with_conflict(data: _Data, conflict: Consumer) -> CastDecision | None:
    """For data that also serves as an integer, or that the author casts elsewhere."""
    layer = data.roles.first(Usage.FLOAT32)
    is_later = conflict.usage is Usage.INTEGER and not data.roles.first(Usage.INTEGER, direct=True)
    if layer and is_later:
        advice = (
            f"Integers are derived from it ({cite(conflict.node)}), which float32 could round "
            "differently: cast it here if that is harmless, or else at the consumer."
        )
        return data._replace(consumer=layer).decide(None, advice, conflict)
    if not data.crashes_layer:
        return None
    if conflict.usage is Usage.CAST:
        return data.decide("unsafe", f"It is also cast at {cite(conflict.node)}.", conflict)
    advice = f"It also serves as an integer ({conflict.label}): cast a copy for the layer."
    return data.decide(None, advice, conflict)


def _cast_at_source(data: _Data, guess: bool) -> CastDecision | None:
    """For data with no consumer against a cast where it enters torch."""
    facts, roles = data.facts, data.roles
    if large := _large_source(facts):
        advice = (
            f"It holds epoch times ({cite(large)}), which float32 rounds to two minutes: "
            "subtract an origin or scale them first, then cast."
        )
        return data.decide(None, advice) if data.strict else None
    if pixels := first_of(facts, "uint8"):
        if not data.strict or not all_are(facts, "uint8") or not pixels.kind:
            return data.decide("unsafe", "It may also be uint8.") if data.source else None
        advice = "Bytes need scaling as well as a cast: choose the range, as in `.float() / 255`."
        return data._replace(source=pixels).decide(None, advice)
    if (data.source or data.consumer) and (unread := unreadable_user(data.at)):
        return data.decide("unsafe", f"{unread}, which cannot be read, may need it as it is.")
    if not data.consumer:
        return _without_consumer(data, guess)
    if not (data.strict or roles.first(Usage.FLOAT32)) and (found := _must_match(data)):
        return found
    if data.consumer.usage is Usage.PROMOTES and not data.source:
        return data.decide("unsafe", "No layer or loss shows that it has to be float32.")
    return (data._replace(source=facts[0]) if all_are(facts, *INTEGERS) else data).decide("safe")


def _must_match(data: _Data) -> CastDecision | None:
    if other := data.roles.first(Usage.SAME_DTYPE):
        advice = f"It must match `{other.label}`, whose dtype is unknown."
        return data.decide("unsafe", advice, other)
    return None


def _without_consumer(data: _Data, guess: bool) -> CastDecision | None:
    """For data that is not seen to reach a layer, a loss or float32 arithmetic."""
    facts, roles = data.facts, data.roles
    escapes = roles.first(Usage.UNKNOWN, Usage.SAME_DTYPE)
    if not escapes and any(one.usage is not Usage.PARAMETER for one in roles.found):
        return None
    if any(fact.witness and api(fact.witness) == "numpy.frombuffer" for fact in facts):
        return None
    if found := _must_match(data):
        return found
    if data.source and all_are(facts, *FLOATS) and not roles.first(Usage.EXPORTS):
        unknown = (one.node for one in roles.having(Usage.UNKNOWN) if one.node is not data.at)
        if not is_small(data.at) and (used := next(filter(_computes, unknown), None)):
            return data.decide("unsafe", f"`{brief(used)}` ({cite(used)}) may need its digits.")
        return data.decide("safe")
    if data.source or (guess and roles.seems_float()):
        return data.decide("unsafe", "A cast is wrong if it holds indices, a mask or bytes.")
    return None


def _computes(node: ast.AST) -> bool:
    """Whether a call computes with data, and does not merely store it or pass it on."""
    return api(node).startswith(COMPUTING) and not api(node).startswith(STORING)


def _in_float64_program(
    data: _Data, decision: CastDecision, double: ast.Call, conflict: Consumer | None
) -> CastDecision | None:
    """Such data is left, unless it also reaches a layer of another program."""
    if conflict and conflict.usage is Usage.FLOAT64:
        return None
    layer = next((r for r in data.roles.having(Usage.FLOAT32) if not float64_program(r.node)), None)
    if layer and conflict:
        return decision
    advice = f"It also serves a float64 program ({cite(double)}): cast it at the consumer."
    return data._replace(consumer=layer).decide(None, advice) if layer and data.source else None


def _adapted(data: _Data, decision: CastDecision) -> CastDecision | None:
    """The decision, allowing for networks that may have another dtype than float32."""
    at, sites = data.at, decision.sites
    may_be_half = not first_of(data.facts, "float64", *INTEGERS) or (sites and _is_weight(data))
    if may_be_half and half_program(at):
        return None
    if not decision.level:
        return decision
    if all_are(data.facts, *INTEGERS) and all(map(_is_explicit, data.facts)):
        advice = "That dtype is asked for: change it, or cast at the consumer."
        return decision.downgraded(None, advice)
    if (found := _for_any_dtype(data, decision)) is None:
        return None
    if found.dtype and any(function_of(site) is not function_of(at) for site in sites):
        return decision.downgraded(None, f"Give it the dtype of `{found.dtype}` there.")
    found = replace(found, sites=sites)
    if found.level != "safe" or found.dtype:
        return found
    if call := unknown_dtype_program(at):
        return found.downgraded("unsafe", f"The network's dtype cannot be read ({cite(call)}).")
    if data.source and not found.narrows and (network := _library_network(at)):
        advice = f"Only the package's users build `{network.name}`, and they may make it float64."
        return found.downgraded("unsafe", advice)
    return found


@query(bottom=None)
def _library_network(at: ast.AST) -> ast.ClassDef | None:
    """A package's public network that runs `at`, and that nothing in the repository builds."""
    function = function_of(at)
    owners = filter(None, map(class_of, calling_functions(function) if function else ()))
    networks = (cls for cls in owners if is_exported(cls) and is_module(Instance(cls)))
    return next((cls for cls in networks if not constructions(cls)), None)


@query(False)
def _registers_buffer(function: Callable) -> bool:
    return any(last_name(call.func) == "register_buffer" for call in own_calls(function))


def _is_weight(data: _Data) -> bool:
    """Whether `double()` and `half()` may convert the data with its network."""
    function = function_of(data.at)
    return bool(data.roles.first(Usage.PARAMETER) or (function and _registers_buffer(function)))


def _for_any_dtype(data: _Data, decision: CastDecision) -> CastDecision | None:
    """Code that is given float64 as well as float32 has to keep working in both."""
    function = function_of(data.at)
    if _is_weight(data) and not decision.sites:
        return decision
    other = None if data.roles.first(Usage.FLOAT32) else data.roles.first(Usage.SAME_DTYPE)
    if not (other and is_forward(function_of(other.node))) and not float64_test(data.at):
        weight = data.source and _reference_weight(function)
        return replace(decision, dtype=f"{weight}.dtype") if weight else decision
    if not data.source:
        return None
    if other and isinstance(like := other.node, ast.Name) and function_of(like) is function:
        bindings = definitions(like)
        if bindings and all(isinstance(binding, ast.arg) for binding in bindings):
            advice = f"It must match `{like.id}`, whatever dtype that has."
            found = data.decide("safe", advice, other)
            return replace(found, dtype=f"{like.id}.dtype", narrows=False)
    advice = "This code may also serve float64: cast it to the dtype of the tensor that it meets."
    return data.decide(None, advice, other)


def _reference_weight(function: ast.AST | None) -> str:
    """For the `forward` of a network that only users build: a weight that shows its dtype."""
    cls = class_of(function)
    if not (cls and isinstance(function, Def) and is_forward(function)) or constructions(cls):
        return ""
    constructor = classes.method(cls, "__init__")
    for statement in constructor.body if constructor else ():
        match statement:
            case ast.Assign(targets=[ast.Attribute(ast.Name(), name)], value=ast.Call() as layer):
                if _WEIGHTED.fullmatch(api(layer)):
                    return f"{parameters(function)[0].arg}.{name}.weight"
    return ""
