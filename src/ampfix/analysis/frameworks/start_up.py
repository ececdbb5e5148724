"""Code that chooses a backend or a device, which a framework reads when it is first imported."""

import re

from ampfix.analysis.project import Project
from ampfix.analysis.syntax.imports import closure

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
