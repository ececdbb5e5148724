"""The edits that keep one layer in float32."""

import ast

from ampfix.analysis.frameworks.keras.pinning import lacking_dtype
from ampfix.analysis.frameworks.keras.policy import other_precision
from ampfix.analysis.library.tensorflow import POLICY_SETTERS
from ampfix.analysis.syntax.nodes import Def, arguments, end_of
from ampfix.analysis.tensors.keras.graph import ProducerLayer
from ampfix.analysis.values.origins import api
from ampfix.edits.arguments import append_item, set_keyword
from ampfix.edits.expressions import splice
from ampfix.edits.helpers import helper
from ampfix.edits.spelling import Spelling, fresh_name, quoted, spell
from ampfix.sources.source import Edit


def pin_layer(producer: ProducerLayer) -> list[Edit]:
    call = producer.constructor
    assert call
    opened = [edit for found in lacking_dtype(producer) for edit in _forward_keywords(*found)]
    if (setter := other_precision(call)) is None:
        return [*opened, *set_keyword(call, "dtype", quoted(call, "float32"))]
    # Another program runs the same layer in float64, and must go on doing so.
    if api(setter) in POLICY_SETTERS:
        name, trailer = spell(call, "keras.mixed_precision.global_policy"), "().variable_dtype"
    else:
        name, trailer = spell(call, "keras.backend.floatx"), "()"
    return [*opened, *set_keyword(call, "dtype", name.text + trailer), *name.edits]


def _forward_keywords(constructor: Def, forwards: list[ast.Call]) -> list[Edit]:
    spread = f"**{fresh_name(constructor.body[0], 'kwargs')}"
    own = [n for n in ast.iter_child_nodes(constructor.args) if isinstance(n, ast.arg | ast.expr)]
    edits = append_item(own, spread)
    for call in forwards:
        given, end = arguments(call), end_of(call) - 1
        edits += append_item(given, spread) if given else [splice(call, end, end, spread)]
    return edits


_TORCH_PIN = '''
    def keep_in_float32(layer):
        """Have a layer and its copies run on float32 inputs, with autocast off."""

        def widen(x):
            return x.float() if {torch}.is_tensor(x) and x.is_floating_point() else x

        def enter(called, args):
            if vars(called).get("in_float32") is True:
                tensor = next(filter({torch}.is_tensor, [*args, *called.parameters()]))
                called.in_float32 = {torch}.autocast(tensor.device.type, enabled=False)
                called.in_float32.__enter__()
                return tuple(map(widen, args))

        def leave(called, args, result):
            if isinstance(vars(called).get("in_float32"), {torch}.autocast):
                called.in_float32.__exit__(None, None, None)
                called.in_float32 = True

        # Hooks on the layer itself would have to be scripted and pickled with the model.
        if not hasattr({self}, "has_hooks"):
            {torch}.nn.modules.module.register_module_forward_pre_hook(enter)
            {torch}.nn.modules.module.register_module_forward_hook(leave, always_call=True)
            {self}.has_hooks = True
        layer.in_float32 = True
        return layer
'''
_KERAS_PIN = '''
    def pin_NAME(layer):
        """Keep {kind} layers in float32: {why}."""
        if type(layer).__name__ == {name}:
            if hasattr(layer, "_set_dtype_policy"):  # Keras 2
                layer._set_dtype_policy("float32")
            else:
                layer.dtype_policy = "float32"
        return layer
'''


def keep_in_float32(at: ast.AST) -> Spelling:
    """A helper that keeps a torch layer in float32, when a library's code calls it."""
    return helper(at, _TORCH_PIN)


def pin_keras_kind(at: ast.AST, kind: str, why: str) -> Spelling:
    """A helper that keeps Keras layers of one class in float32, when a factory creates them."""
    template = _KERAS_PIN.replace("NAME", kind.lower())
    return helper(at, template, kind=kind, why=why, name=quoted(at, kind))
