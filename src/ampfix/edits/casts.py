"""Casts, as each library and each file writes them. No other module spells one."""

import ast
from dataclasses import dataclass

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
    if not library or (library == "tensorflow" and used != "keras.ops"):
        return _as_imported(at, used)
    # A layer that is written with `keras.ops` runs on any backend, and must go on doing so.
    is_portable = used == "keras.ops" or classes.is_keras_call(function_of(at))
    names = quoted(at, "float32"), quoted(at, "float16")
    if library == "keras" or (is_portable and library != "numpy"):
        function = spell(at, "keras.ops.cast")
        return Caster(function.text, *names, function.edits)
    return TORCH if library == "torch" else Caster("", *names, method="astype")


def float32_name(at: ast.AST, library: str) -> Spelling:
    """float32 as a `dtype` argument."""
    cast = caster(at, library)
    return spell(at, "torch.float32") if cast is TORCH else Spelling(cast.float32, cast.imports)


def _as_imported(at: ast.AST, used: str) -> Caster:
    """The cast of the library that the code round `at` computes with, or that the file imports."""
    for home in filter(None, (used, "tensorflow", "keras.ops", "keras.backend")):
        found = available(at, f"{home}.cast")
        if found is None or (home != used and not _exists(home, found.imported_as)):
            continue
        if home != "tensorflow":
            return Caster(found.text, quoted(at, "float32"), quoted(at, "float16"))
        break
    cast, float32, float16 = (
        spell(at, f"tensorflow.{name}") for name in ("cast", "float32", "float16")
    )
    return Caster(cast.text, float32.text, float16.text, cast.edits)


def _exists(home: str, imported_as: str) -> bool:
    """Only Keras 3 has `ops`, and only `tensorflow.keras` has `backend.cast` on both lines."""
    if home == "keras.ops":
        return imported_as.partition(".")[0] == "keras" or imported_as.endswith("ops")
    return home == "tensorflow" or not imported_as.startswith("keras")
