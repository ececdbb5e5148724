"""The operations that mix half and float32, and the smallest edit that fixes each."""

import ast
from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from functools import partial

from ampfix.analysis.frameworks.keras.backends import is_portable
from ampfix.analysis.frameworks.keras.clashes import Clash
from ampfix.analysis.frameworks.keras.dtype_handling import policy_layer_self, unpinned_layer_self
from ampfix.analysis.frameworks.keras.generations import has_compute_dtype, keras_generation
from ampfix.analysis.frameworks.keras.helper_frames import HelperFrames
from ampfix.analysis.frameworks.keras.numerics import is_sum
from ampfix.analysis.frameworks.keras.policy import may_get_float64, other_precision
from ampfix.analysis.frameworks.keras.policy_code import (
    CodeInFrame,
    policy_code,
    reaches_editable_file,
)
from ampfix.analysis.frameworks.keras.precision import (
    clash,
    dtype_source_in,
    half_distribution_argument,
    precision,
)
from ampfix.analysis.frameworks.libraries import is_exported
from ampfix.analysis.library import tensorflow as table
from ampfix.analysis.project import Project
from ampfix.analysis.queries import AnswerIndex
from ampfix.analysis.syntax.module import Module
from ampfix.analysis.syntax.nodes import (
    argument,
    arguments,
    class_of,
    function_of,
    is_store,
    module_of,
    statement_of,
    text,
    walk,
)
from ampfix.analysis.tensors.dtypes import named_dtypes
from ampfix.analysis.tensors.keras import operations
from ampfix.analysis.tensors.numbers import is_large
from ampfix.analysis.values.abstract import Frame, Part
from ampfix.analysis.values.origins import origin
from ampfix.codemods.keras.layer_dtype.cast_sites import (
    Frames,
    defining_operations,
    half_constants,
    is_bound_at,
    sources_of,
    upcast_sites,
)
from ampfix.edits.spelling import available


@dataclass(frozen=True, slots=True)
class ClashFix:
    """The edits for one clash. With none, the clash is only reported."""

    at: ast.AST
    clash: Clash
    dtype: str = ""
    """The code for the dtype that both sides get; empty for float32."""
    wrap: tuple[ast.expr, ...] = ()
    """The operands to wrap in a cast."""
    retype: tuple[ast.Call, ...] = ()
    """The calls to give a `dtype` argument."""
    recast: tuple[ast.Call, ...] = ()
    """The `convert_to_tensor` calls to turn into casts."""
    may_overflow: bool = False
    """Whether a sum still runs in half before the cast."""


def code_by_file(project: Project) -> AnswerIndex[str, CodeInFrame]:
    """The code that gets half tensors, by file. Call it through `project.once`.

    The calls of a helper that pass the same kinds of arguments share one frame.
    """
    found: AnswerIndex[str, CodeInFrame] = AnswerIndex()
    helpers = HelperFrames(_abstract_argument)

    def reached_from(start: CodeInFrame) -> Iterator[tuple[str, CodeInFrame]]:
        return ((module_of(code[0]).path, code) for code in helpers.reachable_from(start))

    for start in project.once(policy_code).entry_points:
        if reaches_editable_file(start[0]):
            found.search(start[0], partial(reached_from, start))
    return found


def _abstract_argument(given: ast.expr, frame: Frame) -> Hashable:
    found = precision(given, frame.caller)
    plain = found._replace(
        half=found.half and frame.function, float32=found.float32 and frame.function
    )
    return plain, is_large(given, frame.caller), tuple(named_dtypes(given, frame.caller))


def clash_fixes(module: Module) -> Iterator[ClashFix]:
    frames_of: dict[ast.AST, Frames] = defaultdict(list)
    for code, frame in module.project.once(code_by_file)[module.path]:
        for node in walk(code):
            if isinstance(node, ast.BinOp | ast.AugAssign | ast.Compare | ast.Call):
                frames_of[node].append(frame)
    for node, frames in frames_of.items():
        fix = _clash_fix(node, frames) or _random_fix(node, frames) or _conversion_fix(node, frames)
        if fix:
            yield fix
            if (cast_back := fix.clash.cast_back) and fix.wrap:
                yield ClashFix(cast_back, fix.clash, _dtype_code(cast_back, None), (cast_back,))


def _conversion_fix(node: ast.AST, frames: Frames) -> ClashFix | None:
    """The fix for a `convert_to_tensor` to float32 of what is already a half tensor."""
    op = operations.operation(node, frames[0])
    if not op or op.library != "tensorflow" or op.name not in table.CONVERTERS:
        return None
    for frame in frames if op.dtype_argument and op.call.args else ():
        half = precision(op.call.args[0], frame).half
        if half and named_dtypes(op.dtype_argument, frame) == ["float32"]:
            is_plain = len(arguments(op.call)) == 2 + bool(argument(op.call, None, "name"))
            found = Clash(half, node, (), False, None)
            return ClashFix(node, found, recast=(op.call,) if is_plain else ())
    return None


def _random_fix(node: ast.AST, frames: Frames) -> ClashFix | None:
    """The fix for float32 random numbers whose mean or standard deviation is half."""
    if not operations.is_random_float(node, frames[0]) or not isinstance(node, ast.Call):
        return None
    has_dtype = operations.dtype_argument(node, frames[0])
    half = None if has_dtype else half_distribution_argument(node, frames[0])
    if half is None:
        return None
    dtype_from = dtype_source_in(half, frames[0])
    found = Clash(precision(half, frames[0]).half or half, node, (), True, dtype_from)
    dtype = _dtype_code(node, dtype_from)
    return ClashFix(node, found, dtype, retype=(node,) if dtype else ())


def _dtype_code(at: ast.AST, dtype_from: ast.expr | None) -> str:
    if dtype_from:
        return f"{text(dtype_from)}.dtype"
    this = unpinned_layer_self(at)
    return f"{this.arg}.compute_dtype" if this and has_compute_dtype(at) else ""


def _upcast_dtype(
    at: ast.AST, float32: ast.AST, dtype_from: ast.expr | None, *, is_promoted: bool
) -> str:
    """The code for the dtype of an upcast, where the float32 operand may be float64 in another
    program. Empty for plain float32."""
    dtypes = origin(operations.dtype_argument(float32))
    record = None if dtypes else operations.record(float32)
    is_default = record is not None and record.library == "keras" and record.dtype == "float32"
    is_floatx = is_default or any(getattr(v, "api", "").endswith(".floatx") for v in dtypes)
    this = policy_layer_self(at)
    if not (is_floatx or any(isinstance(value, Part) for value in dtypes) or may_get_float64(at)):
        # Where TensorFlow raises, torch and JAX promote, so a library's layer may run in float64.
        cls = class_of(function_of(this)) if this else None
        if this and cls and is_exported(cls) and _may_promote(at):
            return f"{this.arg}.dtype"
        if not is_promoted:
            return ""
    if dtype_from:
        return _dtype_code(at, dtype_from)
    if this:
        return f"{this.arg}.dtype"
    floatx = available(at, "keras.backend.floatx") if is_floatx else None
    return f"{floatx.text}()" if floatx else ""


def _may_promote(at: ast.AST) -> bool:
    """Whether an operation may run on a backend that promotes dtypes. torch's products do not."""
    namespace = operations.operations_namespace(function_of(at) or statement_of(at))
    return namespace in ("", "keras.ops") and is_portable(at) and not operations.is_product(at)


def _clash_fix(node: ast.AST, frames: Frames) -> ClashFix | None:
    """The one fix that suits the operation in all its frames, or else a report."""
    clashes = [(found, frame) for frame in frames if (found := clash(node, frame))]
    if not clashes:
        return None
    first, frame = clashes[0]
    report = ClashFix(node, first)
    # On torch, a weight that is cast to its own dtype is the parameter, which refuses `+=`.
    updates_weight = any(is_store(o) and precision(o, frame).weight for o in first.to_cast)
    if first.obstacle or (updates_weight and _may_promote(node)):
        return report
    if not first.is_downcast and _is_promoted_weight(node, first, frame):
        return None
    if len({(found.to_cast, found.is_downcast) for found, _ in clashes}) > 1:
        return report
    dtype_from = first.dtype_from
    if dtype_from and any(precision(dtype_from, other).number for other in (*frames, None)):
        dtype_from = None
    fix = _downcast_fix if first.is_downcast else _upcast_fix
    return fix(node, first, dtype_from, frame, frames) or report


def _downcast_fix(
    node: ast.AST, found: Clash, dtype_from: ast.expr | None, frame: Frame | None, frames: Frames
) -> ClashFix | None:
    """Create the float32 operands in half if that is possible, or else cast them."""
    varies = bool(found.dtype_from and precision(found.dtype_from, frame).float32)
    dtype = "" if varies and not dtype_from else _dtype_code(node, dtype_from)
    if not dtype:
        return None
    if sources := sources_of(node, found, frames):
        is_bound = dtype_from and all(is_bound_at(dtype_from, s) for s in sources)
        at_source = dtype_from if is_bound else None
        if (at_source or not varies) and (source_dtype := _dtype_code(node, at_source)):
            return ClashFix(node, found, source_dtype, retype=sources)
    # A tensor that several operations would downcast gets the layer's dtype, which suits them all.
    shared = () if varies else sources_of(node, found, frames, alone=False)
    if shared and (source_dtype := _dtype_code(node, None)):
        return ClashFix(node, found, source_dtype, retype=shared)
    casts = [o for o in found.to_cast if operations.operation_name(o, frame) == "cast"]
    direct = tuple(cast for cast in casts if isinstance(cast, ast.Call))
    return ClashFix(node, found, dtype, tuple(o for o in found.to_cast if o not in direct), direct)


def _upcast_fix(
    node: ast.AST, found: Clash, dtype_from: ast.expr | None, frame: Frame | None, frames: Frames
) -> ClashFix | None:
    """Cast the half operands. Frames in which the operation is wholly half must keep that dtype."""
    given = operations.operands(node, frame) or []
    no_clash = (other for other in frames if not clash(node, other))
    if not any(sum(bool(precision(o, other).half) for o in given) > 1 for other in no_clash):
        is_promoted = any(precision(operand, frame).is_promoted for operand in given)
        dtype = _upcast_dtype(node, found.float32, dtype_from, is_promoted=is_promoted)
    elif dtype_from:
        dtype = _dtype_code(node, dtype_from)
    else:
        return None
    if not dtype and other_precision(node):
        return None
    if not dtype and (constants := half_constants(node, found, frames)):
        return ClashFix(node, found, retype=constants)
    # A dtype that is read from a variable may not be available in an earlier statement.
    consumer = None if dtype.endswith("dtype") else node
    wrap = tuple(site for o in found.to_cast for site in upcast_sites(o, frames, consumer))
    may_overflow = any(defining_operations(operand, frame, is_sum) for operand in wrap)
    return ClashFix(node, found, dtype, wrap, may_overflow=may_overflow)


def _is_promoted_weight(node: ast.AST, found: Clash, frame: Frame | None) -> bool:
    """Keras 3 promotes a variable by itself, when an operator combines it with float32."""
    are_weights = all(precision(operand, frame).weight for operand in found.to_cast)
    return isinstance(node, ast.BinOp) and are_weights and keras_generation(node).number == 3
