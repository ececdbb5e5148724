"""The operations at which half meets float32, and the smallest edit that settles each."""

import ast
from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from functools import partial

from ampfix.analysis.frameworks.keras.backends import is_portable
from ampfix.analysis.frameworks.keras.clashes import Clash
from ampfix.analysis.frameworks.keras.generations import has_compute_dtype, keras_generation
from ampfix.analysis.frameworks.keras.intent import following_layer, unpinned_layer
from ampfix.analysis.frameworks.keras.policy import other_precision, serves_float64
from ampfix.analysis.frameworks.keras.policy_code import Run, policy_code, reaches_editable_file
from ampfix.analysis.frameworks.keras.positions import is_sum
from ampfix.analysis.frameworks.keras.precision import clash, half_setting, precision, tensor_in
from ampfix.analysis.frameworks.keras.summaries import Helpers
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
from ampfix.codemods.keras.layer_dtype.places import (
    Frames,
    half_constants,
    innermost,
    is_ready,
    makers,
    sources_of,
)
from ampfix.edits.spelling import available


@dataclass(frozen=True, slots=True)
class ClashFix:
    """Casts `wrap`, tells the calls in `retype` a dtype, and turns the conversion `recast` into a
    cast. With none of them, nothing is safe."""

    at: ast.AST
    clash: Clash
    dtype: str = ""
    """The code for the dtype that both sides get; empty for float32."""
    wrap: tuple[ast.expr, ...] = ()
    retype: tuple[ast.Call, ...] = ()
    recast: tuple[ast.Call, ...] = ()
    late: bool = False
    """Whether a sum is still taken in half before the cast."""


def layer_runs(project: Project) -> AnswerIndex[str, Run]:
    """By file, the code that meets half tensors. Call it through `project.once`.

    Of a helper's runs, one stands for all that are given the same kinds of arguments.
    """
    found: AnswerIndex[str, Run] = AnswerIndex()
    helpers = Helpers(_abstract_argument)

    def runs_from(start: Run) -> Iterator[tuple[str, Run]]:
        return ((module_of(run[0]).path, run) for run in helpers.reachable_from(start))

    for start in project.once(policy_code).starts:
        if reaches_editable_file(start[0]):
            found.search(start[0], partial(runs_from, start))
    return found


def _abstract_argument(given: ast.expr, frame: Frame) -> Hashable:
    found = precision(given, frame.caller)
    plain = found._replace(
        half=found.half and frame.function, single=found.single and frame.function
    )
    return plain, is_large(given, frame.caller), tuple(named_dtypes(given, frame.caller))


def clash_fixes(module: Module) -> Iterator[ClashFix]:
    runs: dict[ast.AST, Frames] = defaultdict(list)
    for code, frame in module.project.once(layer_runs)[module.path]:
        for node in walk(code):
            if isinstance(node, ast.BinOp | ast.AugAssign | ast.Compare | ast.Call):
                runs[node].append(frame)
    for node, frames in runs.items():
        if fix := _clash_fix(node, frames) or _noise_fix(node, frames) or _recast(node, frames):
            yield fix
            if (back := fix.clash.back) and fix.wrap:
                yield ClashFix(back, fix.clash, _dtype_like(back, None), (back,))


def _recast(node: ast.AST, frames: Frames) -> ClashFix | None:
    """A conversion to float32 of what is already a half tensor."""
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


def _noise_fix(node: ast.AST, frames: Frames) -> ClashFix | None:
    """Float32 noise that is drawn round a half mean, or with a half spread."""
    if not operations.is_noise(node, frames[0]) or not isinstance(node, ast.Call):
        return None
    setting = None if operations.dtype_argument(node, frames[0]) else half_setting(node, frames[0])
    if setting is None:
        return None
    like = tensor_in(setting, frames[0])
    found = Clash(precision(setting, frames[0]).half or setting, node, (), True, like)
    dtype = _dtype_like(node, like)
    return ClashFix(node, found, dtype, retype=(node,) if dtype else ())


def _dtype_like(at: ast.AST, like: ast.expr | None) -> str:
    if like:
        return f"{text(like)}.dtype"
    this = unpinned_layer(at)
    return f"{this.arg}.compute_dtype" if this and has_compute_dtype(at) else ""


def _wide_dtype(at: ast.AST, single: ast.AST, like: ast.expr | None) -> str:
    """What to cast up to where the float32 side may be float64 in another program."""
    told = origin(operations.dtype_argument(single))
    maker = None if told else operations.record(single)
    is_default = maker is not None and maker.library == "keras" and maker.dtype == "float32"
    is_floatx = is_default or any(getattr(v, "api", "").endswith(".floatx") for v in told)
    if not (is_floatx or any(isinstance(value, Part) for value in told) or serves_float64(at)):
        # Where TensorFlow raises, torch and JAX promote, so a library's layer may run in float64.
        this = following_layer(at)
        cls = class_of(function_of(this)) if this else None
        return f"{this.arg}.dtype" if this and cls and is_exported(cls) and _is_neutral(at) else ""
    if like:
        return _dtype_like(at, like)
    if this := following_layer(at):
        return f"{this.arg}.dtype"
    floatx = available(at, "keras.backend.floatx") if is_floatx else None
    return f"{floatx.text}()" if floatx else ""


def _is_neutral(at: ast.AST) -> bool:
    """Whether an operation may run on any backend, and promotes there. torch's products do not."""
    home = operations.operations_home(function_of(at) or statement_of(at))
    return home in ("", "keras.ops") and is_portable(at) and not operations.is_product(at)


def _clash_fix(node: ast.AST, frames: Frames) -> ClashFix | None:
    clashes = [(found, frame) for frame in frames if (found := clash(node, frame))]
    if not clashes:
        return None
    first, frame = clashes[0]
    # On torch, a weight that is cast to its own dtype is the parameter, which refuses `+=`.
    updates_weight = any(is_store(o) and precision(o, frame).weight for o in first.to_cast)
    if first.obstacle or (updates_weight and _is_neutral(node)):
        return ClashFix(node, first)
    agree = all((c.to_cast, c.downwards) == (first.to_cast, first.downwards) for c, _ in clashes)
    like = first.like
    if like and any(precision(like, other).number for other in (*frames, None)):
        like = None
    if first.downwards:
        varies = bool(first.like and precision(first.like, frame).single)
        dtype = "" if varies and not like else _dtype_like(node, like)
        if not agree or not dtype:
            return ClashFix(node, first)
        if sources := sources_of(node, first, frames):
            at_source = like if like and all(is_ready(like, s) for s in sources) else None
            if (at_source or not varies) and (told := _dtype_like(node, at_source)):
                return ClashFix(node, first, told, retype=sources)
        # What several operations narrow is made half once, in a dtype that they all agree on.
        shared = () if varies else sources_of(node, first, frames, alone=False)
        if shared and (told := _dtype_like(node, None)):
            return ClashFix(node, first, told, retype=shared)
        casts = [o for o in first.to_cast if operations.operation_name(o, frame) == "cast"]
        direct = tuple(cast for cast in casts if isinstance(cast, ast.Call))
        return ClashFix(
            node, first, dtype, tuple(o for o in first.to_cast if o not in direct), direct
        )
    calm = [other for other in frames if not clash(node, other)]
    given = operations.operands(node, frame) or []
    stays_half = any(sum(bool(precision(o, other).half) for o in given) > 1 for other in calm)
    if _is_promoted_weight(node, first, frame):
        return None
    if not agree or (stays_half and not like):
        return ClashFix(node, first)
    dtype = _dtype_like(node, like) if stays_half else _wide_dtype(node, first.single, like)
    if not dtype and other_precision(node):
        return ClashFix(node, first)
    if not dtype and (made := half_constants(node, first, frames)):
        return ClashFix(node, first, retype=made)
    # A dtype that is read from a variable may not be at hand in an earlier statement.
    goal = None if dtype.endswith("dtype") else node
    wrap = tuple(found for o in first.to_cast for found in innermost(o, frames, goal))
    late = any(makers(operand, frame, is_sum) for operand in wrap)
    return ClashFix(node, first, dtype, wrap, late=late)


def _is_promoted_weight(node: ast.AST, found: Clash, frame: Frame | None) -> bool:
    """Under an operator, a variable of Keras 3 takes the dtype of a float32 tensor by itself."""
    are_weights = all(precision(operand, frame).weight for operand in found.to_cast)
    return isinstance(node, ast.BinOp) and are_weights and keras_generation(node).number == 3
