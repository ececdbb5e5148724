"""How library code carries a followed value: built-in containers, Datasets and DataLoaders."""

from __future__ import annotations

import ast
from typing import TYPE_CHECKING

from ampfix.analysis.library.python import (
    ADDERS,
    MAPPINGS,
    ORDER_KEPT,
    SAME_OBJECT,
    SAME_OBJECT_METHODS,
    SEQUENCES,
    TAKERS,
)
from ampfix.analysis.syntax.nodes import (
    Callable,
    Def,
    argument,
    call_of,
    class_of,
    literal,
    module_of,
    passed_to,
)
from ampfix.analysis.values import calls, classes, containers, members, origins
from ampfix.analysis.values.abstract import (
    Class,
    Field,
    Frame,
    Instance,
    Library,
    Part,
    Path,
    Use,
    Value,
    Wildcard,
)

if TYPE_CHECKING:
    from ampfix.analysis.values.flow import Flow

DATA_LOADER = "torch.utils.data.DataLoader"
_TRAINER_RUNS = ("fit", "validate", "test", "predict")
_STEPS = ("training_step", "validation_step", "test_step", "predict_step")
COLLATED = "collated"
"""The mark of a value that has been through the default collate, and so is a tensor."""


def through_attribute(walk: Flow, use: Use, attribute: ast.Attribute) -> bool:
    path, name, call = use.path, attribute.attr, call_of(attribute)
    if not path:
        if not walk.tensor and call and name in SAME_OBJECT_METHODS:
            walk.push(use.at(call))
        elif not walk.tensor and name == "module":
            walk.push(use.at(attribute))
        return False
    if containers.may_match(path[0], Field(name)):
        walk.push(use.at(attribute, path[1:]))
    elif call and (name in TAKERS or name == "next"):
        key = containers.key_of(argument(call, 0), use.frame)
        if (inner := walk.inside(path, key)) is not None:
            walk.push(use.at(call, inner))
    elif call and name in ("values", "items"):
        pair = (1,) if name == "items" else ()
        walk.keys.iterated(call, path)
        walk.push(use.at(call, (Wildcard.ANY, *pair, *path[1:])))
    elif call and (name == "copy" or name in SAME_OBJECT_METHODS):
        walk.push(use.at(call))
    return True


def through_call(walk: Flow, use: Use, call: ast.Call, slot: int | str, callee: Value) -> bool:
    """Follow an argument through a call that runs none of the repository's code."""
    if fields := containers.record_fields(callee):
        name = fields[slot] if isinstance(slot, int) and slot < len(fields) else slot
        if name in fields and isinstance(name, str):
            index = fields.index(name) if containers.is_named_tuple(callee) else None
            walk.push(use.at(call, (Field(name, index), *use.path)))
            if isinstance(callee, Class):
                walk.read_from(use, members.self_accesses(callee.node, name))
        return name in fields
    if isinstance(callee, Part) and isinstance(callee.key, Field):
        return _through_method(walk, use, call, slot, callee.key.name, callee.whole)
    if not isinstance(callee, Library):
        return False
    if callee.name == "functools.partial" and slot != 0:
        shifted = slot - 1 if isinstance(slot, int) else slot
        return walk.enter_all(use, _frames_of(argument(call, 0), use), shifted)
    if callee.name == DATA_LOADER and slot in (0, "dataset") and use.path:
        return _through_loader(walk, use, call)
    if callee.name.endswith(".Compose") and not walk.tensor and _is_last(use):
        # What a pipeline returns is what its last transform returns.
        walk.push(use.at(call, ()))
        return True
    if callee.name == "builtins.map" and slot == 1 and use.path:
        return walk.enter_all(use.at(use.node, use.path[1:]), _frames_of(argument(call, 0), use), 0)
    path = _path_after(callee.name, slot, use.path, walk.tensor)
    if path is not None:
        walk.push(use.at(call, path))
    return path is not None


def _is_last(use: Use) -> bool:
    return isinstance(use.node, ast.List) and use.path == (len(use.node.elts) - 1,)


def _path_after(api: str, slot: int | str, path: Path, tensor: bool) -> Path | None:
    """Where a library function's result holds what its argument held at `path`."""
    if api in MAPPINGS and isinstance(slot, str):
        return (slot, *path)
    if slot == 0 and api in SAME_OBJECT:
        return path
    if not path and not tensor:
        return (
            path if slot == 0 and api in (*ORDER_KEPT, "torch.utils.data.ConcatDataset") else None
        )
    if api in ("builtins.zip", "torch.utils.data.TensorDataset"):
        return (Wildcard.ANY, slot, *path[1:])
    if slot != 0:
        return None
    if api in MAPPINGS:
        return (Wildcard.ANY, *path[2:]) if path[:2] == (Wildcard.ANY, 1) else path
    if api in SEQUENCES:
        return path if path and api in ORDER_KEPT else (Wildcard.ANY, *path[1:])
    return {
        "builtins.enumerate": (Wildcard.ANY, 1, *path[1:]),
        "builtins.next": path[1:],
        "random.choice": path[1:],
        "torch.utils.data.random_split": (Wildcard.ANY, *path),
        "torch.utils.data.ConcatDataset": path[1:],
        "torch.utils.data.default_collate": path[1:],
    }.get(api)


def _through_method(
    walk: Flow, use: Use, call: ast.Call, slot: int | str, name: str, owner: Value
) -> bool:
    holder = calls.receiver(call)
    if holder is None:
        return False
    if ADDERS.get(name) == slot:
        walk.store(use.at(holder, (Wildcard.ANY, *use.path)))
    elif name in ("extend", "update") and use.path and containers.is_container(owner):
        walk.store(use.at(holder, use.path if name == "update" else (Wildcard.ANY, *use.path[1:])))
    elif name == "extend" and walk.tensor:
        walk.store(use.at(holder, (Wildcard.ANY, *use.path[1:])))
    elif name in members.REGISTERS and slot == 1 and isinstance(owner, Instance):
        if not isinstance(member := literal(call.args[0]), str):
            return False
        walk.bind_member(use, owner.cls, member)
    elif name in _TRAINER_RUNS and use.path and slot not in (0, "model"):
        models = origins.origin(argument(call, 0, "model"), use.frame)
        return _into_steps(walk, use, [v.cls for v in models if isinstance(v, Instance)])
    elif name == "prepare" and not (walk.tensor and not use.path):
        walk.push(use.at(call, use.path if len(call.args) == 1 else (slot, *use.path)))
    else:
        return False
    return True


def _frames_of(function: ast.expr | None, use: Use) -> list[Frame]:
    """The frames of a function that a library is going to call."""
    values = origins.origin(function, use.frame)
    return [frame for value in values for frame in calls.frames_into(value, None, None)]


def _through_loader(walk: Flow, use: Use, loader: ast.Call) -> bool:
    collate = argument(loader, 6, "collate_fn")
    is_default = [origins.is_none(value) for value in origins.origin(collate, use.frame)] or [True]
    if any(is_default):
        walk.push(Use(loader, use.path, use.frame, use.mark and COLLATED))
    if all(is_default):
        return True
    walk.custom_collates.append(loader)
    return walk.enter_all(use, _frames_of(collate, use), 0)


def through_protocol(walk: Flow, use: Use, function: Callable) -> bool:
    """Follow a result out of a method that Python itself calls."""
    cls = class_of(function)
    if cls is None or not isinstance(function, Def):
        return False
    if classes.is_property(function):
        walk.bind_member(use, cls, function.name)
        return True
    if function.name.endswith("_dataloader") and use.path and not calls.callers(function):
        project = module_of(cls).project
        modules = project.modules(project.mentioning("training_step"))
        all_classes = [other for module in modules for other in module.all(ast.ClassDef)]
        return _into_steps(walk, use, [cls]) or _into_steps(walk, use, all_classes)
    if function.name not in ("__getitem__", "__iter__", "__next__"):
        return False
    path = use.path if function.name == "__iter__" else (Wildcard.ANY, *use.path)
    family = (cls, *classes.subclasses(cls))
    constructions = [use for member in family for use in members.constructions(member)]
    for construction in constructions:
        walk.push(Use(construction.node, path, construction.frame, use.mark))
    for frame in calls.callers(function):
        assert frame.call
        walk.push(Use(frame.call, use.path, frame.caller, use.mark))
    if not constructions:
        walk.escapes.append(use.node)
    return True


def _into_steps(walk: Flow, use: Use, models: list[ast.ClassDef]) -> bool:
    """Follow a loader's batches into the step methods that Lightning calls with them."""
    frames = [f for cls in models for s in _STEPS for f in classes.method_frames(Instance(cls), s)]
    return walk.enter_all(use.at(use.node, use.path[1:]), frames, 0)


def through_callback(walk: Flow, use: Use, reference: ast.AST) -> bool:
    """Follow a result out of a function that was handed to a library, at `reference`."""
    passed = passed_to(reference)
    if passed is None:
        return False
    call, slot = passed
    if (origins.api(call, use.frame), slot) in ((DATA_LOADER, "collate_fn"), ("builtins.map", 0)):
        walk.push(use.at(call, (Wildcard.ANY, *use.path)))
        return True
    return False
