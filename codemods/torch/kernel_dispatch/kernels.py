"""The dtypes that a C++ or CUDA extension is compiled for."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass

from ampfix.analysis.project import Project
from ampfix.analysis.syntax.module import Module
from ampfix.analysis.tensors.dtypes import named_dtypes
from ampfix.rule import Site

_SUFFIXES = (".cu", ".cuh", ".cpp", ".cc", ".h", ".hpp")
_COMMENT_OR_STRING = re.compile(rb'"(?:\\.|[^"\\\n])*"|//[^\n]*|/\*.*?\*/', re.S)
_DISPATCH = re.compile(
    rb"\b(AT_DISPATCH_(?:FLOATING|ALL|FLOATING_AND_COMPLEX)_TYPES(?:_AND\w*)?)\s*\(([^\"\[]*)(?:\"(\w+))?"
)
_HALF_TYPE = re.compile(rb"Half|BFloat16|HALF|kFloat16")


@dataclass(frozen=True, slots=True)
class Dispatch:
    site: Site
    macro: str
    kernel: str


def float32_dispatches(project: Project) -> Iterator[Dispatch]:
    """The dispatch macros that make no half kernel, unless their callers cast to float32."""
    for path, source in project.workspace.support.items():
        if not path.endswith(_SUFFIXES) or b"AT_DISPATCH_" not in source.code:
            continue
        code = _COMMENT_OR_STRING.sub(_blank_comment, source.code)
        if b"ExcludeDispatchKeyGuard" in code or _is_cast_by_python(project, path):
            continue
        for match in _DISPATCH.finditer(code):
            if not _HALF_TYPE.search(match[1] + match[2]):
                yield Dispatch(
                    Site(path, match.start()), match[1].decode(), (match[3] or b"").decode()
                )


def _blank_comment(match: re.Match[bytes]) -> bytes:
    return match[0] if match[0].startswith(b'"') else b" " * len(match[0])


def _is_cast_by_python(project: Project, kernel: str) -> bool:
    """Whether the nearest autograd functions all have `custom_fwd(cast_inputs=torch.float32)`."""
    if not project.mentioning("cast_inputs"):
        return False
    wrappers = sorted({*project.mentioning("Function")} & {*project.mentioning("backward")})
    folder = kernel
    while folder:
        folder = folder.rpartition("/")[0]
        if near := [path for path in wrappers if not folder or path.startswith(f"{folder}/")]:
            return all(map(_casts_inputs, project.modules(near)))
    return False


def _casts_inputs(module: Module) -> bool:
    given = (keyword.value for keyword in module.all(ast.keyword) if keyword.arg == "cast_inputs")
    return any(named_dtypes(dtype) == ["float32"] for dtype in given)
