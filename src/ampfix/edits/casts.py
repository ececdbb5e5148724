"""Casts, as each library and each file writes them. No other module spells one."""

import ast
from dataclasses import dataclass

from ampfix.analysis.frameworks.keras.backends import is_portable
from ampfix.analysis.syntax.nodes import function_of, start_of, statement_of
from ampfix.analysis.tensors.keras.operations import operations_home
from ampfix.analysis.values import classes
from ampfix.edits.arguments import insert_first_argument
from ampfix.edits.expressions import append, outer_span, splice, wrap
from ampfix.edits.spelling import Spelling, available, quoted, rename, spell
from ampfix.sources.source import Edit


@dataclass(frozen=True, slots=True)
class Caster:
    """Writes casts to a `dtype`, which is code, or else to float32."""

    function: str
    """Such as `tf.cast`. Empty where a cast is a method."""
    float32: str
    """Empty where the cast gives float32 without being told."""
    float16: str
    imports: tuple[Edit, ...] = ()
    method: str = ""
    home: str = ""
    """The module of `function`, by its canonical name."""

    def affixes(self, dtype: str = "") -> tuple[str, str]:
        """What goes before a value, and what goes after it."""
        dtype = dtype or self.float32
        if self.function:
            return f"{self.function}(", f", {dtype})" if dtype else ")"
        return "", f".{self.method}({dtype})" if dtype else ".float()"

    def text(self, value: str, dtype: str = "") -> str:
        before, after = self.affixes(dtype)
        return f"{before}{value}{after}"

    def around(self, node: ast.AST, dtype: str = "") -> list[Edit]:
        return [*self.wrap(node, dtype), *self.imports]

    def wrap(self, node: ast.AST, dtype: str = "") -> list[Edit]:
        """`around`, without the imports."""
        before, after = self.affixes(dtype)
        return wrap(node, before, after) if before else append(node, after)

    def wrap_operand(self, node: ast.AST, dtype: str = "") -> list[Edit]:
        """`wrap`, where the parentheses that an operator needs serve for the cast too."""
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
    """`.to(dtype)`, in the place of the author's `.float()` or `.double()` if there is one."""
    match tensor:
        case ast.Call(ast.Attribute(attr="float" | "double") as method, [], []):
            return [*rename(method, {method.attr: "to"}), *insert_first_argument(tensor, dtype)]
    return TORCH.around(tensor, dtype)


def caster(at: ast.AST, library: str = "") -> Caster:
    """The cast for a Keras or TensorFlow tensor at `at`, or for an array that a run has shown to
    be of `library`: `torch`, `tensorflow`, `keras`, or one that has `astype`.
    """
    used = operations_home(function_of(at) or statement_of(at))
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
    """float32 as a `dtype` argument."""
    cast = caster(at, library)
    return spell(at, "torch.float32") if cast is TORCH else Spelling(cast.float32, cast.imports)


def dtype_name(at: ast.AST, dtype: str) -> Spelling:
    """A Keras tensor's `dtype`, such that it compares with a name, which torch's does not."""
    if not (is_portable(at) and caster(at).home == "keras.ops"):
        return Spelling(dtype)
    function = spell(at, "keras.backend.standardize_dtype")
    return Spelling(f"{function.text}({dtype})", function.edits)


def wide_dtype(at: ast.AST, tensor: str) -> Spelling:
    """float32, or float64 for a Keras tensor that is float64."""
    double, single = (quoted(at, name) for name in ("float64", "float32"))
    name = dtype_name(at, f"{tensor}.dtype")
    return Spelling(f"{double} if {name.text} == {double} else {single}", name.edits)


def _of_tensorflow(at: ast.AST, used: str) -> Caster:
    """`tf.cast`, or `K.cast` where the code computes with `K` or the file has nothing else."""
    backend = available(at, "keras.backend.cast")
    # Only `tensorflow.keras` has `backend.cast` on both lines of Keras.
    is_lasting = backend and backend.imported_as.startswith(("tensorflow", "tf_keras"))
    is_only = is_lasting and not available(at, "tensorflow.cast")
    names = quoted(at, "float32"), quoted(at, "float16")
    if backend and (used == "keras.backend" or is_only):
        return Caster(backend.text, *names, home="keras.backend")
    cast, float32, float16 = (
        spell(at, f"tensorflow.{name}") for name in ("cast", "float32", "float16")
    )
    # After `from tensorflow import cast`, the dtypes alone would need an import.
    if float32.edits == float16.edits == cast.edits:
        names = float32.text, float16.text
    return Caster(cast.text, *names, cast.edits, home="tensorflow")
