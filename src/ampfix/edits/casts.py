"""Writes casts in each library's syntax and each file's import names. No other module does."""

import ast
from dataclasses import dataclass

from ampfix.analysis.frameworks.keras.backends import is_portable
from ampfix.analysis.syntax.nodes import function_of, start_of, statement_of
from ampfix.analysis.tensors.keras.operations import operations_namespace
from ampfix.analysis.values import classes
from ampfix.edits.arguments import insert_first_argument
from ampfix.edits.expressions import append, outer_span, splice, wrap
from ampfix.edits.spelling import Spelling, available, quoted, rename, spell
from ampfix.sources.source import Edit


@dataclass(frozen=True, slots=True)
class Caster:
    """Writes casts to float32, or to `dtype` if that is given as source code."""

    function: str
    """Such as `tf.cast`. Empty where a cast is a method."""
    float32: str
    """The dtype argument for float32. Empty if the cast needs none."""
    float16: str
    imports: tuple[Edit, ...] = ()
    method: str = ""
    home: str = ""
    """The module of `function`, by its canonical name."""

    def affixes(self, dtype: str = "") -> tuple[str, str]:
        """The text that goes before a value, and the text that goes after it."""
        dtype = dtype or self.float32
        if self.function:
            return f"{self.function}(", f", {dtype})" if dtype else ")"
        return "", f".{self.method}({dtype})" if dtype else ".float()"

    def text(self, value: str, dtype: str = "") -> str:
        before, after = self.affixes(dtype)
        return f"{before}{value}{after}"

    def around(self, node: ast.AST, dtype: str = "") -> list[Edit]:
        """The edits that cast `node`, with the imports that they need."""
        return [*self.wrap(node, dtype), *self.imports]

    def wrap(self, node: ast.AST, dtype: str = "") -> list[Edit]:
        """Like `around`, but without the imports."""
        before, after = self.affixes(dtype)
        return wrap(node, before, after) if before else append(node, after)

    def wrap_operand(self, node: ast.AST, dtype: str = "") -> list[Edit]:
        """Like `wrap`, but reuses the parentheses that are already around an operand."""
        start, end = outer_span(node)
        if start == start_of(node):
            return self.wrap(node, dtype)
        before, after = self.affixes(dtype)
        if not before:
            return [splice(node, end, end, after)]
        return [splice(node, start, start, before[:-1]), splice(node, end - 1, end - 1, after[:-1])]


TORCH = Caster("", "", "", method="to")
"""`.float()` and `.to(dtype)`, which need no import."""


def recast(tensor: ast.expr, dtype: str) -> list[Edit]:
    """Append `.to(dtype)`, or replace a trailing `.float()` or `.double()` with it."""
    match tensor:
        case ast.Call(ast.Attribute(attr="float" | "double") as method, [], []):
            return [*rename(method, {method.attr: "to"}), *insert_first_argument(tensor, dtype)]
    return TORCH.around(tensor, dtype)


def caster(at: ast.AST, library: str = "") -> Caster:
    """The `Caster` to use at `at`. By default it is for a Keras or TensorFlow tensor.

    `library` is the array's library, if a run has shown it: `torch`, `tensorflow`, `keras`, or any
    other whose arrays have `astype`.
    """
    used = operations_namespace(function_of(at) or statement_of(at))
    names = quoted(at, "float32"), quoted(at, "float16")
    # A layer that is written with `keras.ops` runs on any backend, and must go on doing so.
    if not library or library == "tensorflow":
        is_keras = used == "keras.ops" or (not used and is_portable(at))
        if not is_keras:
            return _of_tensorflow(at, used)
    else:
        is_layer = used == "keras.ops" or classes.is_keras_call(function_of(at))
        if library != "keras" and not (is_layer and library != "numpy"):
            return TORCH if library == "torch" else Caster("", *names, method="astype")
    function = spell(at, "keras.ops.cast")
    return Caster(function.text, *names, function.edits, home="keras.ops")


def float32_name(at: ast.AST, library: str) -> Spelling:
    """The code for float32 as a `dtype` argument of that library."""
    cast = caster(at, library)
    return spell(at, "torch.float32") if cast is TORCH else Spelling(cast.float32, cast.imports)


def dtype_name(at: ast.AST, dtype: str) -> Spelling:
    """Code for a Keras tensor's dtype that can be compared with a string on every backend."""
    if not (is_portable(at) and caster(at).home == "keras.ops"):
        return Spelling(dtype)
    function = spell(at, "keras.backend.standardize_dtype")
    return Spelling(f"{function.text}({dtype})", function.edits)


def wide_dtype(at: ast.AST, tensor: str) -> Spelling:
    """Code that gives `"float64"` if a Keras tensor is float64, and otherwise `"float32"`."""
    double, single = (quoted(at, name) for name in ("float64", "float32"))
    name = dtype_name(at, f"{tensor}.dtype")
    return Spelling(f"{double} if {name.text} == {double} else {single}", name.edits)


def _of_tensorflow(at: ast.AST, used: str) -> Caster:
    """`tf.cast`, or `K.cast` if the code computes with `K` or the file imports only that."""
    backend = available(at, "keras.backend.cast")
    # Only `tensorflow.keras` has `backend.cast` in both Keras 2 and Keras 3.
    works_in_both = backend and backend.imported_as.startswith(("tensorflow", "tf_keras"))
    is_only_choice = works_in_both and not available(at, "tensorflow.cast")
    names = quoted(at, "float32"), quoted(at, "float16")
    if backend and (used == "keras.backend" or is_only_choice):
        return Caster(backend.text, *names, home="keras.backend")
    cast, float32, float16 = (
        spell(at, f"tensorflow.{name}") for name in ("cast", "float32", "float16")
    )
    # After `from tensorflow import cast`, the dtypes alone would need an import.
    if float32.edits == float16.edits == cast.edits:
        names = float32.text, float16.text
    return Caster(cast.text, *names, cast.edits, home="tensorflow")
