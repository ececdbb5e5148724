"""What a file gets below its imports: the switch, and the function that widens any result."""

import ast

from ampfix.analysis.syntax.module import Module
from ampfix.analysis.syntax.nodes import end_of, module_of, start_of, text
from ampfix.analysis.values import names
from ampfix.analysis.values.abstract import Package
from ampfix.edits.new_imports import add_imported_name
from ampfix.edits.spelling import Spelling, quoted, spell, with_builtins
from ampfix.edits.statements import indent_step, insert_after, insert_before
from ampfix.sources.source import Edit

_Import = ast.Import | ast.ImportFrom
_HELPER = '''\
def {name}(value):
\t"""Cast the half-precision tensors in a result of autocast to float32."""
\tif isinstance(value, {torch}.Tensor):
\t\treturn value.float() if value.dtype in ({torch}.float16, {torch}.bfloat16) else value
\tif isinstance(value, dict):
\t\tfor key in list(value):
\t\t\tvalue[key] = {name}(value[key])
\telif isinstance(value, (list, tuple)):
\t\treturn getattr(value, {make}, type(value))(map({name}, value))
\telif hasattr(value, {fields}) or isinstance(value, {torch}.distributions.Distribution):
\t\t{name}(getattr(value, {attributes}, None))
\treturn value'''


def _first_code(module: Module) -> ast.stmt:
    """The statement after the run of imports that brings in torch, or else after the first run."""
    body = module.tree.body
    imports = [s for s in body if isinstance(s, _Import)]
    torch = {s for name, s in names.imported_names(module) if name.partition(".")[0] == "torch"}
    first = next((s for s in imports if s in torch), imports[0] if imports else None)
    start = body.index(first) if first else ast.get_docstring(module.tree) is not None
    return next((s for s in body[start:] if not isinstance(s, _Import)), body[-1])


def torch_name(at: ast.AST) -> Spelling:
    return spell(_first_code(module_of(at)), "torch")


def define(at: ast.AST, lines: list[str], gap: int = 1) -> list[Edit]:
    """Put lines below the imports of the file of `at`, set off by `gap` blank lines."""
    module = module_of(at)
    following = _first_code(module)
    index = module.tree.body.index(following)
    if not index:
        return insert_before(following, [*lines, *[""] * gap])
    last = module.tree.body[index - 1]
    between = module.source.code[end_of(last) : start_of(following)].split(b"\n")[1:-1]
    is_tight = all(line.strip() for line in between) and not module.source.is_notebook
    is_code = not isinstance(following, ast.FunctionDef | ast.ClassDef)
    is_apart = between[1:] and not any(line.strip() for line in between[:2])
    after = [""] * (gap > 1 and (is_code or is_tight) and not is_apart)
    # As an edit of its own, the blank line that a tight file lacks is made once for all additions.
    lacking = insert_before(following, [""]) if is_tight else []
    return [*insert_after(last, [*[""] * gap, *lines, *after]), *lacking]


def helper_name(at: ast.AST) -> str:
    own = module_of(at).scope.bindings.get("to_float32", ())
    is_ours = all(isinstance(b, ast.FunctionDef) and "autocast" in text(b) for b in own)
    return "to_float32" if is_ours else "amp_to_float32"


def helper(at: ast.AST) -> list[Edit]:
    module, name = module_of(at), helper_name(at)
    if name in module.scope.bindings:
        return []
    first = _first_code(module)
    words = {"make": "_make", "fields": "__dataclass_fields__", "attributes": "__dict__"}
    strings = {key: quoted(first, word) for key, word in words.items()}
    code = _HELPER.format(name=name, torch=torch_name(at).text, **strings)
    written = with_builtins(first, code.replace("\t", indent_step(first)))
    return [*torch_name(at).edits, *written.edits, *define(at, written.text.split("\n"), gap=2)]


def import_of(name: str, home: Module, at: ast.AST) -> list[Edit] | None:
    """Import a global of `home` into the file of `at`, if that takes other names from it."""
    module = module_of(at)
    for statement in module.tree.body:
        if isinstance(statement, ast.ImportFrom) and name not in module.scope.bindings:
            source = names.import_source(statement)
            if isinstance(source, Package) and names.module_behind(source) is home:
                return add_imported_name(statement, name)
    return None
