"""Code that sets a backend or a device before a framework loads, and the imports that run it."""

import ast
import re
from collections.abc import Iterator

from ampfix.analysis.project import Project
from ampfix.analysis.syntax.imports import closure
from ampfix.analysis.syntax.module import Module
from ampfix.analysis.syntax.nodes import module_of

_NAME = r"""(?: [^"'] | .(?:KERAS|CUDA|TF|XLA|JAX|TORCH|PYTORCH|HIP|ROCR|OMP|MKL|NVIDIA)_ )"""
"""The start of a variable that a framework reads, or of a name that is computed."""
_CHOICE = re.compile(
    rf"""(?mx) ^[^\#\n]*? (?:
        \benviron \s* (?: \[ {_NAME} [^\]\n]* \] \s* =(?!=) | \|= | \.update\b )
      | \b(?:environ\.(?:setdefault|pop)|putenv)\( \s*+ {_NAME}
      | \b(?:load_dotenv|set_backend)\( )""".encode()
)


def makes_choice(code: bytes) -> bool:
    """Whether code may set an environment variable that a framework reads."""
    return any(word in code for word in (b"env", b"set_backend")) and bool(_CHOICE.search(code))


def choosing_files(project: Project) -> set[str]:
    return {path for path in project.paths if makes_choice(project.code(path))}


def imports_a_choice(project: Project, path: str) -> bool:
    """Whether one of the repository's modules that a file loads makes such a choice."""
    choosers = project.repository.part_of[path].once(choosing_files)
    return not (closure([path], project.imports.imported) - {path}).isdisjoint(choosers)


def loaded(statement: ast.Import | ast.ImportFrom) -> Iterator[Module]:
    """The repository's modules that an import runs."""
    module = module_of(statement)
    imports = module.project.imports
    names = [alias.name for alias in statement.names]
    if isinstance(statement, ast.ImportFrom):
        base = imports.find(module.path, statement.module or "", statement.level)
        stems = [] if base is None else [base, *(f"{base}/{name}".lstrip("/") for name in names)]
    else:
        stems = [stem for name in names if (stem := imports.find(module.path, name)) is not None]
    return module.project.modules(imports.files[stem] for stem in stems if stem in imports.files)
