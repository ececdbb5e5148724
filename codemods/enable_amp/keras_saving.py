"""Keeps a Keras program's saved, exported and loaded models as they are in float32.

Keras saves the policy with each layer. In float16, `compile` also wraps the optimizer in a
`LossScaleOptimizer`, which has other attributes and another layout on disk. These edits keep both
from showing outside the training step.
"""

import ast
from collections.abc import Iterator

from ampfix import edits
from ampfix.analysis.frameworks.keras.generations import keras_generation
from ampfix.analysis.frameworks.keras.scaling_plans import FORWARDED
from ampfix.analysis.frameworks.versions import may_be_older_than
from ampfix.analysis.library import tensorflow as table
from ampfix.analysis.library.third_party import KERAS_CONVERTERS, KERAS_EXPORTERS, PICKLERS
from ampfix.analysis.project import cite
from ampfix.analysis.queries import locally
from ampfix.analysis.syntax.control_flow import precedes
from ampfix.analysis.syntax.nodes import (
    argument,
    arguments,
    call_of,
    class_of,
    function_of,
    is_simple,
    last_name,
    literal,
    module_of,
    parent,
    passed_to,
    statement_of,
    text,
)
from ampfix.analysis.tensors.keras import graph
from ampfix.analysis.values import classes
from ampfix.analysis.values.abstract import AllocationSite, Class, Field, Part, Unknown, Value
from ampfix.analysis.values.calls import receiver
from ampfix.analysis.values.flow import Flow
from ampfix.analysis.values.origins import api, origin
from ampfix.codemods.enable_amp.devices import is_visible
from ampfix.codemods.enable_amp.keras_programs import KerasProgram, named_api
from ampfix.codemods.enable_amp.lookups import origin_nodes
from ampfix.edits import saved_models
from ampfix.errors import EditError
from ampfix.sources.source import Edit

_WRITERS = (
    "keras.saving.save_model",
    "keras.models.save_model",
    "tensorflow.saved_model.save",
    *KERAS_EXPORTERS,
)
_CHECKPOINT = "tensorflow.train.Checkpoint"
_CHECKPOINT_METHODS = ("save", "write", "restore", "read", "restore_or_initialize")
_INSPECTORS = ("getattr", "setattr", "hasattr", "isinstance", "type", "serialize")
_ADVICE = "Move that to a script that builds the model anew and loads the weights"


def _receivers(program: KerasProgram, *methods: str) -> list[ast.expr]:
    calls = (call for call in program.all_calls if last_name(call.func) in methods)
    return [owner for call in calls if not api(call) and (owner := receiver(call))]


def _may_alias(node: ast.expr | None, others: list[ast.expr]) -> bool:
    values = {*origin(node)}
    return any(not values.isdisjoint(origin(other)) for other in others)


def _is_model(node: ast.expr, program: KerasProgram) -> bool:
    values = origin(node)
    is_loaded = any(getattr(value, "api", "") in table.MODEL_LOADERS for value in values)
    is_known = is_loaded or any(map(graph.is_model, values)) or _is_callbacks_model(node)
    return is_known or _may_alias(node, _receivers(program, "compile"))


def _is_callbacks_model(node: ast.expr) -> bool:
    cls = class_of(function_of(node))
    bases = classes.library_bases(cls) if cls else ()
    return text(node) == "self.model" and any(b.startswith("keras.callbacks.") for b in bases)


def _conversions(call: ast.Call, program: KerasProgram) -> Iterator[tuple[ast.Call, ast.expr]]:
    """The `convert()` calls of a TensorFlow Lite converter, which is when it traces the model."""
    name, model = last_name(call.func), argument(call, 0, "model")
    converts = [
        convert
        for convert in program.all_calls
        if last_name(convert.func) == "convert" and call in origin_nodes(receiver(convert))
    ]
    if name == "from_keras_model" and model and converts:
        yield from ((convert, model) for convert in converts)
    elif not any(word in name for word in ("saved_model", "file", "Model")):
        raise EditError(f"it converts the model ({cite(call)}), which needs float32. {_ADVICE}")


def _saving_calls(program: KerasProgram, has_state: bool) -> Iterator[tuple[ast.Call, ast.expr]]:
    """Each call that writes a model, with that model. `has_state` adds the calls on weights."""
    methods = ("save", "export", "to_json", *("save_weights", "load_weights") * has_state)
    for call in program.all_calls:
        name, owner = named_api(call), receiver(call)
        if name in _WRITERS and (model := argument(call, 0, "model", "obj")):
            is_traced = argument(call, None, "signatures")
            if not name.startswith("keras.") and (is_traced or not _is_model(model, program)):
                raise EditError(f"what {cite(call)} exports would not be float32. {_ADVICE}")
            yield call, model
        elif name in PICKLERS and call.args and _is_model(call.args[0], program):
            yield call, call.args[0]
        elif name.startswith(KERAS_CONVERTERS):
            yield from _conversions(call, program)
        elif owner and not name and last_name(call.func) in methods and _is_model(owner, program):
            is_weights = last_name(call.func).endswith("_weights")
            if (
                not is_weights
                or _is_callbacks_model(owner)
                or _may_be_compiled(call, owner, program)
            ):
                yield call, owner


def _checkpoint_of(value: Value) -> Iterator[ast.Call]:
    if isinstance(value, AllocationSite) and isinstance(value.node, ast.Call):
        if value.api == _CHECKPOINT:
            yield value.node
        elif value.api == f"{_CHECKPOINT}Manager":
            held = origin(argument(value.node, 0, "checkpoint"), value.frame)
            yield from (call for inner in held for call in _checkpoint_of(inner))


def _checkpointed(program: KerasProgram) -> Iterator[tuple[ast.Call, ast.expr]]:
    """The calls that save or restore a `tf.train.Checkpoint`, and each compiled model in it."""
    compiled = _receivers(program, "compile")
    for call in (c for c in program.all_calls if last_name(c.func) in _CHECKPOINT_METHODS):
        found = (c for value in origin(receiver(call)) for c in _checkpoint_of(value))
        for model in (
            given for c in found for given in arguments(c) if _may_alias(given, compiled)
        ):
            if _is_before_compile(call, model, compiled):
                raise EditError(
                    f"the optimizer's state is restored ({cite(call)}) before `compile` wraps it. "
                    "Restore it afterwards, or use bfloat16"
                )
            yield call, model


def _is_before_compile(call: ast.Call, model: ast.expr, compiled: list[ast.expr]) -> bool:
    own = [owner for owner in compiled if _may_alias(model, [owner])]
    return all(function_of(o) is function_of(call) and precedes(call, o) for o in own)


def _may_be_compiled(call: ast.Call, model: ast.expr, program: KerasProgram) -> bool:
    is_own = text(model) == "self"
    return is_own or not _is_before_compile(call, model, _receivers(program, "compile"))


def _reads_state(program: KerasProgram) -> bool:
    """Whether the program restores weights into a compiled model, and so its optimizer too."""
    return any(
        _callback_kind(call) == "BackupAndRestore"
        or (
            last_name(call.func) == "load_weights"
            and (model := receiver(call))
            and _may_be_compiled(call, model, program)
        )
        for call in program.all_calls
    )


def _callback_kind(call: ast.Call) -> str:
    own = (v.node for v in locally(call.func, origin) if isinstance(v, Class))
    names = [named_api(call), *(b for cls in own for b in classes.library_bases(cls))]
    return next((n.rpartition(".")[2] for n in names if n.startswith("keras.callbacks.")), "")


def _in_float32(uses: list[tuple[ast.Call, ast.expr]]) -> Iterator[Edit]:
    models: dict[ast.stmt, dict[str, None]] = {}
    for call, model in uses:
        statement = statement_of(call)
        is_plain = not hasattr(statement, "body") and function_of(call) is function_of(statement)
        if not (is_plain and is_simple(model) and is_visible(model, statement)):
            raise EditError(
                f"what {cite(call)} saves or restores would not be float32. "
                "Give that call a statement of its own, where a variable holds the model"
            )
        models.setdefault(statement, {})[text(model)] = None
    for statement, names in models.items():
        manager = saved_models.as_float32(statement)
        header = ", ".join(f"{manager.text}({name})" for name in names)
        yield from (*manager.edits, *edits.enclose([statement], f"with {header}:"))


def _feeds_layer(loader: ast.Call) -> bool:
    """Whether a loaded model, or a tensor or a layer of it, goes into new layers."""
    walk = Flow([loader], tensor=True)
    for use in walk:
        above, passed = parent(use.node), passed_to(use.node)
        if passed and (graph.applies_layer(passed[0], use.frame) or _is_stacking(passed[0])):
            return True
        if call_of(use.node) and classes.is_keras_call(function_of(use.node)):
            return True
        is_part = isinstance(above, ast.Attribute) and above.attr not in table.MODEL_PREDICTS
        is_derived = isinstance(above, ast.Subscript | ast.BinOp) or call_of(use.node)
        if above and (is_part or is_derived):
            walk.push(use.at(above, ()))
        elif passed and api(passed[0]).startswith(("keras.Model", "keras.ops.", "tensorflow.nn.")):
            walk.push(use.at(passed[0], ()))
    return False


def _is_stacking(call: ast.Call) -> bool:
    is_added = last_name(call.func) == "add" and any(map(graph.is_model, origin(receiver(call))))
    return is_added or api(call) == "keras.Sequential"


def _pin_new_head(loader: ast.Call, program: KerasProgram) -> list[Edit]:
    """Pin the last layer that is added to a loaded model, whose outputs `pin-output` cannot see."""
    added = [
        call.args[0]
        for call in program.all_calls
        if last_name(call.func) == "add" and call.args and loader in origin_nodes(receiver(call))
    ]
    head = added[-1] if added else None
    if not isinstance(head, ast.Call) or not api(head) or argument(head, None, "dtype"):
        return []
    return edits.set_keyword(head, "dtype", edits.quoted(head, "float32"))


def _loaded_model_edits(program: KerasProgram) -> Iterator[Edit]:
    """Give the policy to each loaded model that is trained or built on. Others stay float32."""
    trained = _receivers(program, "fit", "train_on_batch")
    for module in dict.fromkeys(map(module_of, program.all_calls)):
        for name in ("trainable_variables", "trainable_weights"):
            trained += (node.value for node in module.attributes.get(name, ()))
    for call in (call for call in program.all_calls if named_api(call) in table.MODEL_LOADERS):
        if last_name(call.func) != "clone_model":
            is_trained = any(call in origin_nodes(owner) for owner in trained)
            if (is_backbone := _feeds_layer(call)) or is_trained:
                if keras_generation(call).number != 3:
                    raise EditError(
                        f"only Keras 3 can give a loaded model ({cite(call)}) the policy. Name it "
                        "with --target keras=3, or build the model anew and load the weights"
                    )
                yield from saved_models.with_policy(call, is_backbone)
                yield from () if is_backbone else _pin_new_head(call, program)


def _is_compiled_optimizer(value: Value) -> bool:
    if isinstance(value, Unknown):
        return isinstance(value.node, ast.Attribute) and value.node.attr == "optimizer"
    return isinstance(value, Part) and value.key == Field("optimizer")


def _inner_optimizers(program: KerasProgram) -> Iterator[Edit]:
    """Read from `inner_optimizer` the attributes that the wrapper does not forward."""
    for module in dict.fromkeys(map(module_of, program.all_calls)):
        forwarded = {*FORWARDED, "inner_optimizer", "minimize", "built", "compute_gradients"}
        forwarded |= {"variables"} if "stateless_apply" in module.attributes else set()
        if may_be_older_than(module, "keras", (3, 10)):
            forwarded.remove("iterations")  # The wrapper counted no steps.
        starts = module.attributes.get("optimizer", ())
        compiled = [n for n in starts if any(map(_is_compiled_optimizer, origin(n)))]
        models = [
            n for n in compiled if isinstance(n.ctx, ast.Load) and _is_model(n.value, program)
        ]
        for node in dict.fromkeys(use.node for use in Flow(models) if not use.path):
            above, passed = parent(node), passed_to(node)
            if passed and "inner_optimizer" not in text(passed[0]):
                is_lacking = (
                    last_name(passed[0].func) in _INSPECTORS or api(passed[0]) == _CHECKPOINT
                )
                is_lacking = is_lacking and "LossScaleOptimizer" not in text(passed[0])
            else:
                is_lacking = isinstance(above, ast.Attribute) and above.attr not in forwarded
            if is_lacking:
                function, name = edits.spell(node, "builtins.getattr"), "inner_optimizer"
                closing = f", {edits.quoted(node, name)}, {text(node)})"
                yield from (*function.edits, *edits.wrap(node, f"{function.text}(", closing))


def saving_and_loading_edits(program: KerasProgram, precision: str) -> Iterator[Edit]:
    """All of these edits. Raises `EditError` if a saved file could not be kept as it was."""
    wraps = precision == "float16" and bool(_receivers(program, "compile"))
    has_layout = wraps and keras_generation(program.creator).number != 2
    has_state = has_layout and _reads_state(program)
    uses = [*_saving_calls(program, has_state), *(_checkpointed(program) if has_layout else ())]
    yield from _in_float32(uses)
    for call in program.all_calls:
        kind = _callback_kind(call)
        weights_only = argument(call, 4, "save_weights_only")
        is_whole = kind == "ModelCheckpoint" and literal(weights_only) is not True
        if is_whole or (has_state and kind in ("ModelCheckpoint", "BackupAndRestore")):
            yield from saved_models.saving_float32(call)
    yield from _loaded_model_edits(program)
    if precision == "float16":
        yield from _inner_optimizers(program)
