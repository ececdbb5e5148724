"""Adds the call that sets the Keras policy, under its switch."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass, replace

from ampfix.analysis.frameworks import gpu_choice
from ampfix.analysis.frameworks.start_up import loaded
from ampfix.analysis.syntax.control_flow import branches_to, precedes
from ampfix.analysis.syntax.imports import closure
from ampfix.analysis.syntax.nodes import (
    Def,
    block_of,
    is_main_guard,
    module_of,
    parent,
    scope_of,
    statement_of,
    text,
    walk_running,
)
from ampfix.analysis.values.names import imported_names
from ampfix.codemods.enable_amp import keras_programs, switches
from ampfix.codemods.enable_amp.entry_points import entered, running_calls
from ampfix.codemods.enable_amp.existing_switches import instruction_for, key_for
from ampfix.codemods.enable_amp.keras_programs import KerasProgram
from ampfix.codemods.enable_amp.switches import Switch
from ampfix.edits.helpers import first_code, helper
from ampfix.edits.spelling import available, fresh_name, quoted
from ampfix.edits.statements import indent_step, insert_after, insert_before
from ampfix.sources.source import Edit

_Import = ast.Import | ast.ImportFrom
_PACKAGES = ("keras", "tf_keras", "tensorflow")
_HAS_BFLOAT16 = '''
    def has_bfloat16():
        """False on a GPU that only emulates bfloat16, such as a T4 or V100."""
        %s
'''
_ON_TENSORFLOW = """gpus = {tf}.config.list_physical_devices("GPU")
        details = map({tf}.config.experimental.get_device_details, gpus)
        return all(gpu.get("compute_capability", (8, 0)) >= (8, 0) for gpu in details)"""
_ON_BACKEND = {
    "tensorflow": _ON_TENSORFLOW,
    "torch": "return not {torch}.cuda.is_available() or "
    "{torch}.cuda.get_device_capability()[0] >= 8",
    "jax": """gpus = [device for device in {jax}.devices() if "cuda" in str(device)]
        return all(float(gpu.compute_capability) >= 8 for gpu in gpus)""",
    "": """if {keras}.backend.backend() != "tensorflow":
            return True
        import tensorflow as tf

        """
    + _ON_TENSORFLOW.replace("{tf}", "tf"),
}


@dataclass(frozen=True, slots=True)
class _Place:
    """The policy is set just before `at`."""

    at: ast.stmt
    after_import: ast.stmt | None = None
    can_query_gpu: bool = True
    """Whether the program has chosen its GPUs by then, so that they may be queried."""


def _package(at: ast.stmt, keras_package: str) -> str | None:
    """How to write that package's `mixed_precision` with the names imported at `at`."""
    found, package = available(at, "keras.mixed_precision"), ""
    if found and f"{found.imported_as}.".startswith(f"{keras_package}."):
        package = found.text
    elif keras_package == "tensorflow.keras" and (found := available(at, "tensorflow")):
        package = f"{found.text}.keras.mixed_precision"
    name = package.partition(".")[0]
    aliases = (alias.asname or alias.name for alias in module_of(at).all(ast.alias))
    is_elsewhere = name in aliases and name not in scope_of(at).owner(name).bindings
    return None if is_elsewhere else package or None


def _imported(at: ast.stmt, keras_package: str) -> tuple[list[str], str]:
    """The import that `mixed_precision` needs, if any, and its name."""
    if package := _package(at, keras_package):
        return [], package
    name = fresh_name(at, "mixed_precision")
    alias = "" if name == "mixed_precision" else f" as {name}"
    return [f"from {keras_package} import mixed_precision{alias}"], name


def _possible_places(program: KerasProgram) -> Iterator[ast.stmt]:
    """The statements before which the policy would reach every layer, outermost first."""
    layer_calls = {program.creator, *filter(keras_programs.makes_layers, program.calls)}
    seen: list[ast.stmt] = []
    statement: ast.stmt | None = program.first
    while statement and statement not in seen:
        yield statement
        seen.append(statement)
        if isinstance(statement, ast.If | ast.Try | ast.With):
            blocks = [statement.body, getattr(statement, "orelse", [])]
        else:
            inner = () if hasattr(statement, "body") else entered(statement)
            blocks = [
                f.body for f in inner if isinstance(f, Def) and module_of(f) is program.module
            ]
        whole = (block for block in blocks if layer_calls <= {*running_calls(*block)})
        statement = next((s for s in next(whole, []) if layer_calls & {*running_calls(s)}), None)


def _is_optional(program: KerasProgram) -> bool:
    """Whether the program imports Keras only in a function, a branch or a `try`."""
    project, first = program.module.project, program.first
    always = [s for s in (*program.module.tree.body, *block_of(first)) if isinstance(s, _Import)]
    paths = closure([m.path for s in always for m in loaded(s)], project.imports.imported)
    found = [*imported_names(program.module)]
    found += (
        named for module in project.modules(sorted(paths)) for named in imported_names(module)
    )
    own = [at for name, at in found if name.partition(".")[0] in _PACKAGES]
    if any(isinstance(parent(at), ast.ExceptHandler) for at in own):
        return False  # It falls back from one Keras to another.
    return bool(own) and not any(at in always or isinstance(parent(at), ast.Module) for at in own)


def _backend(program: KerasProgram) -> str:
    """The backend that the file selects or imports. Empty if it is unknown."""
    for node in program.module.all(ast.Constant):
        if node.value == "KERAS_BACKEND":
            words = {getattr(n, "value", None) for n in ast.walk(statement_of(node))}
            return next((name for name in _ON_BACKEND if name and name in words), "")
    is_tied = keras_programs.keras_package_of(program.creator) != "keras"
    return "tensorflow" * (is_tied or "tf" in program.module.names)


def _can_query_gpu(program: KerasProgram, place: ast.stmt) -> bool:
    """Whether the GPUs have been chosen by the time that `place` runs."""
    homes = (statement_of(call) for call in running_calls(place))
    code = (text(parent(statement) or statement) for statement in homes if statement is not place)
    is_late = any(gpu_choice.VISIBLE in part for part in (text(place), *code) if part)
    return not (is_late or gpu_choice.launches(program.module))


def _earliest(program: KerasProgram, keras_package: str) -> _Place:
    """The first place after the imports, so that layers the analysis missed get the policy too."""
    block = block_of(program.first)
    earlier = block[: block.index(program.first)]
    ends = [
        (statement, following)
        for statement, following in zip(earlier, block[1:], strict=False)
        if any(isinstance(node, _Import) for node in walk_running(statement))
        and (following is program.first or not isinstance(following, _Import))
    ]
    guard = parent(program.first)
    if guard and is_main_guard(guard) and (_package(block[0], keras_package) or not ends):
        return _Place(block[0])
    if not ends:
        return _Place(program.first)
    last, following = next((end for end in ends if _package(end[1], keras_package)), ends[-1])
    return _Place(following, last)


def own_switch(setter: ast.AST) -> ast.expr | None:
    """The condition under which a program sets its own policy, if that is off."""
    tests = [branch.test for branch, is_taken in branches_to(setter) if is_taken]
    tests += (given.test for given in getattr(setter, "args", ()) if isinstance(given, ast.IfExp))
    return next(filter(instruction_for, tests), None)


def own_option(key: ast.AST) -> ast.expr | None:
    """The value of a graph rewriter's option, if it comes from a flag or a config."""
    parts = (
        node for node in ast.walk(statement_of(key)) if isinstance(node, ast.Attribute | ast.Name)
    )
    return next((node for node in parts if key_for(node) and instruction_for(node)), None)


def _restore_after(reset: ast.stmt, keras_package: str) -> list[Edit]:
    """Restore the policy after `clear_session()`, which resets it in Keras 3."""
    (imports, package), name = _imported(reset, keras_package), fresh_name(reset, "policy")
    return [
        *insert_before(reset, [*imports, f"{name} = {package}.global_policy()"]),
        *insert_after(reset, [f"{package}.set_global_policy({name})"]),
    ]


def _runs_before(reset: ast.Call, at: ast.stmt) -> bool:
    return parent(statement_of(reset)) is parent(at) and precedes(reset, at)


def _best_place(program: KerasProgram, keras_package: str, queries_gpu: bool) -> _Place:
    """The earliest place after Keras is imported, the GPU is chosen and the options are parsed."""
    places, tree = list(_possible_places(program)), program.module.tree
    place = _Place(places[-1]) if _is_optional(program) else _earliest(program, keras_package)
    top = place.at if parent(place.at) is tree else tree.body[-1]
    if queries_gpu and (_backend(program) == "jax" or gpu_choice.chooses_gpu_after(top)):
        is_chosen = _can_query_gpu(program, places[-1])
        place = _Place(places[-1]) if is_chosen else replace(place, can_query_gpu=False)
    is_reset = any(_runs_before(reset, program.first) for reset in keras_programs.resets(program))
    if is_reset and place.at not in places:
        place = _Place(program.first, None, place.can_query_gpu)
    parsed = next(filter(switches.existing_switch_at, (place.at, *places)), place.at)
    return place if parsed is place.at else _Place(parsed, None, place.can_query_gpu)


def set_policy(program: KerasProgram, policy: str) -> tuple[Switch, list[Edit]]:
    """Set the policy before the first layer, and restore it after each `clear_session()`."""
    keras_package = keras_programs.keras_package_of(program.creator)
    queries_gpu = policy == "mixed_bfloat16"
    place, tree = _best_place(program, keras_package, queries_gpu), program.module.tree
    at, last, queries_gpu = place.at, place.after_import, queries_gpu and place.can_query_gpu
    later = (reset for reset in keras_programs.resets(program) if not _runs_before(reset, at))
    edits = [edit for reset in later for edit in _restore_after(statement_of(reset), keras_package)]
    imports, package = _imported(at, keras_package)
    if last and imports:
        edits, imports = [*insert_after(last, imports), *edits], []
    switch = switches.existing_switch_at(at) or switches.new_switch(at, "True")
    edits, condition = [*edits, *switch.edits], switch.text
    if queries_gpu:
        function = helper(at, _HAS_BFLOAT16 % _ON_BACKEND[_backend(program)])
        edits, condition = [*edits, *function.edits], f"{condition} and {function.text}()"
    call = f"{package}.set_global_policy({quoted(tree.body[0], policy)})"
    lines = [*imports, f"if {condition}:", indent_step(at) + call]
    if last and at is first_code(at) and switch.edits and not queries_gpu:
        return switch, [*edits, *insert_after(last, lines)]  # Right below the switch.
    gap = [""] * (1 + isinstance(at, Def | ast.ClassDef)) if parent(at) is tree else []
    return switch, [*edits, *insert_before(at, [*lines, *gap])]
