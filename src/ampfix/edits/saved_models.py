"""Edits that keep a Keras model's saved files the same under any policy."""

import ast

from ampfix.analysis.frameworks.keras.generations import keras_generation
from ampfix.edits.expressions import wrap
from ampfix.edits.helpers import helper
from ampfix.edits.spelling import Spelling, quoted
from ampfix.sources.source import Edit

_SET_POLICY = '''
    def set_layer_policy(layer, policy):
        """Change the dtype policy of a layer that is built already."""
        if not hasattr(layer, "_set_dtype_policy"):
            layer.dtype_policy = policy
            return

        def widen(spec):  # Keras 2 would export the half inputs that it has seen.
            is_half = getattr(spec, "dtype", None) in ({tf}.float16, {tf}.bfloat16)
            return {tf}.TensorSpec(spec.shape, {tf}.float32, spec.name) if is_half else spec

        layer._set_dtype_policy(policy)
        for name in ("_saved_model_inputs_spec", "_saved_model_arg_spec"):
            vars(layer)[name] = {tf}.nest.map_structure(widen, getattr(layer, name, None))
'''
_AS_FLOAT32 = '''
    @{contextlib}.contextmanager
    def as_float32(model):
        """The model as it is without mixed precision, to write and read its files."""
        mixed = [layer for layer in model._flatten_layers() if "mixed" in layer.dtype_policy.name]
        policies = [layer.dtype_policy for layer in mixed]
        optimizer = getattr(model, "optimizer", None)
        is_wrapped = hasattr(optimizer, "inner_optimizer")
        try:
            for layer in mixed:
                {to_float32}
            if is_wrapped:
                model.optimizer = optimizer.inner_optimizer
            yield
        finally:
            for layer, policy in zip(mixed, policies):
                {to_policy}
            if is_wrapped:
                model.optimizer = optimizer
'''
_CALLBACK = '''
    def saving_float32(callback):
        """Have a checkpoint callback write and read its model's files in float32."""

        def in_float32(method):
            def run(*args, **kwargs):
                with {as_float32}(callback.model):
                    return method(*args, **kwargs)

            return run

        for name in ("on_train_begin", "_save_model"):
            if hasattr(callback, name):
                setattr(callback, name, in_float32(getattr(callback, name)))
        return callback
'''
_TAKE_POLICY = '''
    def take_policy(model, policy, is_backbone):
        """Preprocessing, custom layers and, but in a backbone, the last layers stay float32."""
        layers = model.layers
        weighted = [i for i, layer in enumerate(layers) if layer.weights] or [0]
        ids = [i for i, layer in enumerate(layers) if isinstance(layer, {keras}.layers.Embedding)]
        outputs = [] if is_backbone else getattr(model, "output_names", [])
        for part in layers[max(weighted[:1] + ids) : None if is_backbone else weighted[-1]]:
            home = type(part).__module__.split(".")
            is_plain = home[0] == "keras" and not {{"preprocessing", "lambda_layer"}} & set(home)
            if is_plain and isinstance(part, {keras}.Model):
                {self}(part, policy, part.name not in outputs)
            elif is_plain and part.name not in outputs:
                for layer in part._flatten_layers():
                    layer.dtype_policy = policy
        model.dtype_policy = policy
'''
_WITH_POLICY = '''
    def with_policy(load, is_backbone=False):
        """Load a float32 model with its optimizer's state, and then give it the global policy."""
        policy = {keras}.mixed_precision.global_policy()
        {keras}.mixed_precision.set_global_policy("float32")
        try:
            model = load()
        finally:
            {keras}.mixed_precision.set_global_policy(policy)
        if "mixed" in policy.name and type(model).__name__ in ("Functional", "Sequential"):
            {take_policy}(model, policy, is_backbone)
            optimizer = getattr(model, "optimizer", None)
            is_plain = optimizer is not None and not hasattr(optimizer, "inner_optimizer")
            if is_plain and policy.name == "mixed_float16":  # As `compile` would have done.
                model.optimizer = {keras}.mixed_precision.LossScaleOptimizer(optimizer)
        return model
'''


def _setting(at: ast.AST, policy: str) -> Spelling:
    """The statement that sets the policy of `layer`."""
    if keras_generation(at).number == 3:
        return Spelling(f"layer.dtype_policy = {policy}")
    function = helper(at, _SET_POLICY)
    return Spelling(f"{function.text}(layer, {policy})", function.edits)


def as_float32(at: ast.AST) -> Spelling:
    """A context manager in which a model has float32 layers and its unwrapped optimizer."""
    first, second = _setting(at, quoted(at, "float32")), _setting(at, "policy")
    manager = helper(at, _AS_FLOAT32, to_float32=first.text, to_policy=second.text)
    return Spelling(manager.text, (*first.edits, *manager.edits))


def saving_float32(callback: ast.Call) -> list[Edit]:
    manager = as_float32(callback)
    function = helper(callback, _CALLBACK, as_float32=manager.text)
    return [*manager.edits, *function.edits, *wrap(callback, f"{function.text}(", ")")]


def with_policy(loader: ast.Call, is_backbone: bool) -> list[Edit]:
    """Give a loaded model the global policy. Keras 2 never casts its weights, so needs 3."""
    setter = helper(loader, _TAKE_POLICY)
    function = helper(loader, _WITH_POLICY, take_policy=setter.text)
    closing = ", is_backbone=True)" if is_backbone else ")"
    return [*setter.edits, *function.edits, *wrap(loader, f"{function.text}(lambda: ", closing)]
