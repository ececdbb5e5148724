"""Whether Keras code is tied to TensorFlow, or may run on another of Keras 3's backends."""

import ast
import re
from itertools import takewhile

from ampfix.analysis.frameworks.keras.generations import keras_generation
from ampfix.analysis.library.third_party import KERAS_2_BACKENDS
from ampfix.analysis.project import Project
from ampfix.analysis.syntax.module import Module, per_file
from ampfix.analysis.syntax.nodes import ancestors, last_name, module_of, parent
from ampfix.analysis.values.names import imported_library, imported_names

_KERAS_IMPORT = re.compile(r"(tensorflow\.keras|tf_keras|keras)\b")
_CHOOSES_BACKEND = re.compile(
    rb"""(?mx) ^[^\#\n]*? (?:KERAS_BACKEND["']?\]?[ \t]*[=,:\ ] | set_backend\( )
    (?![ \t]*["']?(?:%s)|=)"""
    % "|".join(KERAS_2_BACKENDS).encode()
)
_KERAS_OPS = re.compile(r"keras\.ops\b")
_NEEDS_TENSORFLOW = re.compile(
    r"""(?x) tensorflow\.(?!(?:data|io|image|strings|train)\b)
    | keras\.backend\.(?:mean|sum|square|abs|clip|cast|reshape|shape|int_shape|log|exp|flatten
        |maximum|dot|concatenate|constant|variable|get_session|set_image_dim_ordering)$
    | keras\.(?:layers\.[a-z_]+\.|utils\.np_utils|preprocessing\.image\.ImageDataGenerator)"""
)
"""TensorFlow outside an input pipeline, and what Keras 3 has removed."""


def keras_package(module: Module) -> str:
    """`keras`, `tf_keras` or `tensorflow.keras`: how a file imports Keras, if it does."""
    matches = (_KERAS_IMPORT.match(name) for name, _ in imported_names(module))
    return next((match[1] for match in matches if match), "")


def _chosen_in_scripts(project: Project) -> bool:
    """Whether a launch script, a Dockerfile or the like names a backend other than TensorFlow."""
    codes = (source.code for source in project.workspace.support.values())
    return any(b"KERAS_BACKEND" in code and _CHOOSES_BACKEND.search(code) for code in codes)


def _imports_tensorflow(module: Module) -> bool:
    found = (at for name, at in imported_names(module) if name.partition(".")[0] == "tensorflow")
    return any(parent(at) is module.tree for at in found)


def is_portable(node: ast.AST) -> bool:
    """Whether `node` is Keras 3 code that may run on a backend other than TensorFlow."""
    module, generation = module_of(node), keras_generation(node)
    if generation.number == 2:
        return False
    if is_portable not in module.cache:
        is_declared = generation.number == 3 and not isinstance(generation.shown_by, ast.AST)
        module.cache[is_portable] = _is_portable(module, generation.number == 3, is_declared)
    return bool(module.cache[is_portable])


@per_file
def _library_names(tree: ast.Module) -> set[str]:
    """The dotted library names that a file uses, with import aliases expanded."""
    module, found = module_of(tree), set()
    for alias in module.all(ast.alias):
        if library := imported_library(alias):
            found.add(library.spelled)
            for read in module.names.get(alias.asname or alias.name.partition(".")[0], ()):
                chain = takewhile(lambda above: isinstance(above, ast.Attribute), ancestors(read))
                found.add(".".join([library.spelled, *map(last_name, chain)]))
    return found


def _is_portable(module: Module, is_keras_3: bool, is_declared: bool) -> bool:
    project = module.project
    together = project.imports.together(module.path)

    def files_with(*words: str) -> list[str]:
        return sorted(together & {path for word in words for path in project.mentioning(word)})

    def uses(pattern: re.Pattern[str], *words: str) -> bool:
        found = (_library_names(other.tree) for other in project.modules(files_with(*words)))
        return any(pattern.match(name) for names in found for name in names)

    choosers = map(project.code, files_with("KERAS_BACKEND", "set_backend"))
    if any(map(_CHOOSES_BACKEND.search, choosers)):
        return True
    if is_keras_3 and project.repository.once(_chosen_in_scripts):
        return True
    if not is_keras_3 or (keras_package(module) != "keras" and _imports_tensorflow(module)):
        return False
    if is_declared or uses(_KERAS_OPS, "ops"):
        return True
    is_old = files_with("fit_generator", "predict_generator", "evaluate_generator")
    return not (is_old or uses(_NEEDS_TENSORFLOW, "tensorflow", "keras"))
