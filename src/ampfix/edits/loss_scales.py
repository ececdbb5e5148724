"""The edits that make a hand-written Keras step use a LossScaleOptimizer."""

import ast
from collections.abc import Iterator

from ampfix.analysis.library.gradients import CLIPS
from ampfix.analysis.syntax.nodes import argument, end_of, start_of, text
from ampfix.analysis.values.origins import api
from ampfix.edits.arguments import insert_first_argument, set_keyword
from ampfix.edits.expressions import replace, splice, wrap
from ampfix.edits.helpers import helper
from ampfix.edits.spelling import Spelling, spell
from ampfix.sources.source import Edit

WRAPPER = "keras.mixed_precision.LossScaleOptimizer"

_GRADIENT = '''
    def scaled_gradient(optimizer, tape, target, sources, **options):
        """`tape.gradient`, taken at the optimizer's loss scale and then divided by it."""
        if not isinstance(optimizer, {keras}.mixed_precision.LossScaleOptimizer):
            return tape.gradient(target, sources, **options)
        %s
        seed = {tf}.cast(scale, target.dtype) * {tf}.ones_like(target)
        gradients = tape.gradient(target, sources, output_gradients=seed, **options)
        return {tf}.nest.map_structure(
            lambda g: g if g is None else {tf}.math.scalar_mul(1 / scale, g), gradients
        )
'''
_SCALE = {
    2: "scale = optimizer.loss_scale",
    3: """if not optimizer.built:
            optimizer.build({tf}.nest.flatten(sources))
        scale = optimizer.scale_loss(1.0)""",
    0: """if hasattr(optimizer, "loss_scale"):  # Keras 2
            scale = optimizer.loss_scale
        else:
            if not optimizer.built:
                optimizer.build({tf}.nest.flatten(sources))
            scale = optimizer.scale_loss(1.0)""",
}
"""By Keras' major version, or 0 if unknown. Unbuilt, an optimizer gives a constant scale."""

_APPLY = '''
    def apply_unscaled(optimizer, pairs):
        """Apply gradients of their true size, which Keras 3's LossScaleOptimizer expects scaled."""
        if hasattr(optimizer, "dynamic_scale"):
            scale = optimizer.scale_loss(1.0)
            pairs = [(g if g is None else {tf}.math.scalar_mul(scale, g), v) for g, v in pairs]
        return optimizer.apply_gradients(pairs)
'''
_WRAP = '''
    def with_loss_scaling(optimizer):
        """The optimizer, in a LossScaleOptimizer if it trains in float16."""
        %s
'''
_CACHED_WRAP = '''
    @{functools}.lru_cache(maxsize=None)
    def loss_scaler(optimizer):
        """What takes an optimizer's steps in float16. Its state and settings stay its own."""
        %s
'''
_NEW = "{keras}.mixed_precision.LossScaleOptimizer(optimizer)"


def scale_loss(value: ast.expr, optimizer: str) -> list[Edit]:
    return wrap(value, f"{optimizer}.scale_loss(", ")")


def scale_seed(gradient: ast.Call, loss: ast.expr, optimizer: str) -> list[Edit]:
    """Scale through `output_gradients`, since the tape may have stopped recording the loss."""
    ones = spell(gradient, "tensorflow.ones_like")
    seed = f"{optimizer}.scale_loss({ones.text}({text(loss)}))"
    return [*ones.edits, *set_keyword(gradient, "output_gradients", seed)]


def limits(clip: ast.Call) -> Iterator[ast.expr]:
    """The threshold arguments of a clipping call, which must be scaled like the gradients."""
    for index, name in enumerate(CLIPS.get(api(clip), ()), 1):
        yield from filter(None, [argument(clip, index, name)])


def scaled_gradient(gradient: ast.Call, optimizer: str, generation: int) -> list[Edit]:
    """Compute a tape's gradient at the loss scale, and return it unscaled."""
    assert isinstance(gradient.func, ast.Attribute)
    function = helper(gradient, _GRADIENT % _SCALE[generation])
    return [
        *function.edits,
        *replace(gradient.func, function.text),
        *insert_first_argument(gradient, f"{optimizer}, {text(gradient.func.value)}"),
    ]


def apply_unscaled(applier: ast.Call, optimizer: str) -> list[Edit]:
    """Rewrite `apply_gradients(pairs)` or `apply(gradients, variables)` to rescale first."""
    function, (first, *rest) = helper(applier, _APPLY), applier.args
    edits = [*function.edits, *replace(applier.func, function.text)]
    edits += insert_first_argument(applier, optimizer)
    if rest:
        edits.append(splice(first, start_of(first), start_of(first), "zip("))
        edits.append(splice(first, end_of(rest[0]), end_of(rest[0]), ")"))
    return edits


def wrapping_function(at: ast.AST, condition: str, is_kept: bool) -> Spelling:
    """A helper that wraps an optimizer if `condition` holds, or always if that is empty.

    With `is_kept` the helper caches the wrapper, so it can be called at each step.
    """
    body = f"return {_NEW}"
    if condition:
        body = f"if {condition}:\n            {body}\n        return optimizer"
    return helper(at, (_CACHED_WRAP if is_kept else _WRAP) % body)
