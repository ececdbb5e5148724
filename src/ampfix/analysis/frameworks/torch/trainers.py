"""The calls that set up a library's trainer, and the precision that each is given."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass

from ampfix.analysis.frameworks import configs
from ampfix.analysis.library import trainers as table
from ampfix.analysis.syntax.imports import closure
from ampfix.analysis.syntax.module import Module
from ampfix.analysis.syntax.nodes import argument, last_name, literal, module_of
from ampfix.analysis.values.calls import method_calls
from ampfix.analysis.values.origins import api, constants, origin


@dataclass(frozen=True, slots=True)
class Trainer:
    call: ast.Call
    kind: str
    built: tuple[configs.Section, ...] = ()
    """The sections from which Hydra builds it."""


def kind_of(name: str) -> str:
    return next((kind for kind, pattern in table.KINDS.items() if re.fullmatch(pattern, name)), "")


def takes_arguments(name: str) -> bool:
    """A Hugging Face Trainer has no option of its own: its `TrainingArguments` have."""
    return kind_of(name) == "transformers" and name.endswith("Trainer")


def trainers(module: Module) -> Iterator[Trainer]:
    wanted = {spelling for name in table.NAMES for spelling in module.project.spellings(name)}
    wanted |= table.FACTORY_METHODS
    for call in (call for call in module.all(ast.Call) if last_name(call.func) in wanted):
        if api(call) == table.INSTANTIATE and call.args:
            named = {s: s.get("_target_") or "" for s in configs.sections_for(call.args[0])}
            if built := [s for s, n in named.items() if kind_of(n) and not takes_arguments(n)]:
                yield Trainer(call, kind_of(named[built[0]]), tuple(built))
        elif kind := kind_of(api(call)):
            yield Trainer(call, kind)


def _packed(call: ast.Call) -> list[ast.expr]:
    return [k.value for k in call.keywords if k.arg in (None, "trainer_defaults")]


def _in_code(call: ast.Call, key: str) -> Iterator[ast.expr]:
    """An option's values in a call, in the dictionaries that it is given, or as a default."""
    packed = (getattr(value, "node", None) for given in _packed(call) for value in origin(given))
    defaults = method_calls(module_of(call), "set_defaults") if api(call).endswith("Parser") else ()
    for node in (call, *packed, *defaults):
        if isinstance(node, ast.Dict):
            yield from (v for k, v in zip(node.keys, node.values, strict=True) if literal(k) == key)
        elif isinstance(node, ast.Call) and (given := argument(node, None, key)):
            yield given


def option_values(trainer: Trainer, key: str) -> list[object]:
    """What an option may be; `...` for a value that the user chooses."""
    call, module = trainer.call, module_of(trainer.call)
    if written := list(_in_code(call, key)):
        return [value for given in written for value in constants(given)]
    reads_files = trainer.kind == "accelerate" or api(call).endswith(("Parser", "CLI"))
    if not (reads_files or trainer.built or _packed(call)):
        return []
    flags = (flag for option in method_calls(module, "add_argument") for flag in option.args)
    if _packed(call) and f"--{key}" in map(literal, flags):
        return [...]
    found = (section.get(key) or "" for section in trainer.built or configs.sections(module, key))
    return [... if word.startswith("${") else word for word in found]


def half_dtypes(trainer: Trainer) -> frozenset[str]:
    """The types in which a trainer may run autocast."""
    found: set[str] = set()
    for key in table.OPTIONS.get(trainer.kind, ()):
        for value in option_values(trainer, key):
            if key in table.MIXED_OPTIONS:
                is_on = value is ... or str(value).lower() in configs.TRUE
                found |= {table.MIXED_OPTIONS[key]} if is_on else set()
            else:
                named = table.MIXED_OPTIONS.items()
                found |= {dtype for word, dtype in named if value is ... or str(value) == word}
    return frozenset(found)


def is_configured_for(trainer: Trainer, module: Module) -> bool:
    """Whether a trainer that is built from a config runs a file, by import or by its name there."""
    home, project = module_of(trainer.call), module.project
    if not (trainer.built or api(trainer.call).endswith("LightningCLI")):
        return False
    users = project.modules(sorted(closure([module.path], project.imports.importers)))
    return module.path in project.imports.together(home.path) or any(
        (section.get(key) or "").endswith(f".{cls.name}")
        for user in users
        for cls in user.all(ast.ClassDef)
        for section in configs.sections(home, cls.name)
        for key in table.CLASS_KEYS
    )
