"""How a TensorFlow or Keras file spells a cast."""

import ast
from dataclasses import dataclass

from ampfix.analysis.syntax.nodes import function_of, statement_of
from ampfix.analysis.tensors.keras.operations import operations_home
from ampfix.edits.expressions import wrap
from ampfix.edits.spelling import available, quoted, spell
from ampfix.sources.source import Edit


@dataclass(frozen=True, slots=True)
class Caster:
    function: str
    float32: str
    float16: str
    imports: tuple[Edit, ...]

    def text(self, value: str, dtype: str = "") -> str:
        return f"{self.function}({value}, {dtype or self.float32})"

    def around(self, node: ast.AST, dtype: str = "") -> list[Edit]:
        return [*wrap(node, f"{self.function}(", f", {dtype or self.float32})"), *self.imports]


def caster(at: ast.AST) -> Caster:
    """The cast of the library that the code round `at` computes with, or that the file imports."""
    used = operations_home(function_of(at) or statement_of(at))
    for home in filter(None, (used, "tensorflow", "keras.ops", "keras.backend")):
        found = available(at, f"{home}.cast")
        if found is None or (home != used and not _exists(home, found.imported_as)):
            continue
        if home != "tensorflow":
            return Caster(found.text, quoted(at, "float32"), quoted(at, "float16"), ())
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
