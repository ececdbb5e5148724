"""Adds helper functions and constants below a file's imports."""

import ast
import re
from string import Formatter
from textwrap import dedent

from ampfix.analysis.frameworks.keras.backends import keras_package
from ampfix.analysis.syntax.control_flow import in_order
from ampfix.analysis.syntax.module import Module
from ampfix.analysis.syntax.nodes import Def, ancestors, end_of, module_of, parent, start_of
from ampfix.analysis.values import names
from ampfix.edits.expressions import splice
from ampfix.edits.spelling import Spelling, fresh_name, quoted, spell, with_builtins
from ampfix.edits.statements import indent_step, insert_after, insert_before
from ampfix.sources.source import Edit

_Import = ast.Import | ast.ImportFrom
_PACKAGES = {"torch": "torch", "tf": "tensorflow", "keras": "keras", "jax": "jax"}
_FRAMEWORKS = (*_PACKAGES.values(), "tf_keras")
_KERAS_IMPORTS = {
    "tensorflow.keras": "from tensorflow import keras",
    "tf_keras": "import tf_keras as keras",
}


def _imports(module: Module, *packages: str) -> list[ast.stmt]:
    """The top-level statements that import one of the packages."""
    found = {at for name, at in names.imported_names(module) if name.partition(".")[0] in packages}
    return in_order(s for s in found if isinstance(s, ast.stmt) and parent(s) is module.tree)


def first_code(at: ast.AST) -> ast.stmt:
    """The first statement below the framework's imports, or else below the first imports.

    It is never later than `at`, if `at` is executed when the file is imported.
    """
    module = module_of(at)
    body = module.tree.body
    imports = _imports(module, *_FRAMEWORKS) or [s for s in body if isinstance(s, _Import)]
    start = body.index(imports[0]) if imports else ast.get_docstring(module.tree) is not None
    first = next((s for s in body[start:] if not isinstance(s, _Import)), body[-1])
    top = next((s for s in (at, *ancestors(at)) if parent(s) is module.tree), first)
    is_earlier = not isinstance(top, Def | ast.ClassDef) and start_of(top) < start_of(first)
    return top if is_earlier and isinstance(top, ast.stmt) else first


def define(at: ast.AST, lines: list[str], is_function: bool = False) -> list[Edit]:
    """Put lines below the imports of the file of `at`: constants first, and then functions."""
    module, following = module_of(at), first_code(at)
    index, gap = module.tree.body.index(following), [""] * (1 + is_function)
    if not index:
        return insert_before(following, [*lines, *gap])
    last, source = module.tree.body[index - 1], module.source
    after = insert_after(last, [*gap, *lines])
    if source.cell_at(end_of(last) - 1) != source.cell_at(start_of(following)):
        return after
    # Missing blank lines are separate edits, so that several additions share them.
    end, below = after[0].end, source.code[after[0].end + 1 :]
    blank = below[: len(below) - len(below.lstrip())].count(b"\n")
    first = [splice(last, end + 1, end + 1, "\n")] * (blank < 1)
    second = [splice(last, end, end + 1, "\n\n")] * (blank < 2)
    if not is_function:
        return [*after, *first]
    return [*first, *second, *insert_before(following, [*lines, *gap])]


def _import_line(module: Module, word: str) -> str:
    if word == "keras":
        package_name = keras_package(module) or "tensorflow.keras" * ("tf" in module.names)
        return _KERAS_IMPORTS.get(package_name, "import keras")
    return f"import {_PACKAGES[word]}" + f" as {word}" * (word != _PACKAGES[word])


def helper(at: ast.AST, template: str, **words: str) -> Spelling:
    """A helper function's name, and the edits that define it unless the file has it already.

    `template` is its source. In it, `{self}` is its own name, a package is written as `{torch}`,
    `{tf}`, `{keras}` or `{functools}`, and `words` fill the other fields. A framework that the file
    does not always import is imported inside the function.
    """
    module, first = module_of(at), first_code(at)
    source = dedent(template).strip()
    head = re.search(r'def (\w+)\(.*\n\s*"""(?s:(.*?))"""\n', source)
    assert head, "a helper has a docstring"
    for name in (head[1], f"amp_{head[1]}"):
        for function in module.scope.bindings.get(name, ()):
            if isinstance(function, Def) and _summary(ast.get_docstring(function)) == _summary(
                head[2]
            ):
                return Spelling(name)
    name, imports, local = fresh_name(first, head[1]), list[Edit](), ""
    for field in dict.fromkeys(field for _, field, _, _ in Formatter().parse(source)):
        if field and field not in (*words, "self"):
            package = _PACKAGES.get(field, field)
            if field in _PACKAGES and not _is_loaded(first, package):
                words[field], local = field, f"{local}    {_import_line(module, field)}\n"
            else:
                spelling = spell(first, f"{package}._")
                words[field] = spelling.text.removesuffix("._")
                imports += spelling.edits
    body = re.sub(r'"([\w.]+)"', lambda word: quoted(first, word[1]), source[head.end() :])
    opening = source[: head.end()].replace(f"def {head[1]}(", f"def {name}(")
    code = (opening + (local and f"{local}\n") + body).format(self=name, **words)
    step = indent_step(first)
    written = with_builtins(first, re.sub(r"(?m)^ +", lambda m: step * (len(m[0]) // 4), code))
    definition = define(at, written.text.split("\n"), is_function=True)
    return Spelling(name, (*imports, *written.edits, *definition))


def _summary(docstring: str | None) -> list[str]:
    """The words of a docstring's first paragraph, which a formatter may have rewrapped."""
    return (docstring or "").partition("\n\n")[0].split()


def _is_loaded(first: ast.stmt, package: str) -> bool:
    """Whether the file has imported a framework unconditionally before `first`."""
    module = module_of(first)
    packages = ("keras", "tf_keras", "tensorflow") if package == "keras" else (package,)
    return any(start_of(statement) < start_of(first) for statement in _imports(module, *packages))


def is_optional(at: ast.AST, package: str) -> bool:
    """Whether a file imports a package only in a function, a branch or a `try`."""
    module = module_of(at)
    imported = (name.partition(".")[0] for name, _ in names.imported_names(module))
    return package in imported and not _imports(module, package)
