"""LibCST transformers and codemods as rules."""

import copy
import inspect
import re
from typing import Any

import libcst

from ampfix.errors import AmpfixError
from ampfix.plugins.rewriting import rewriting_rule
from ampfix.rule import Rule
from ampfix.sources.lexing import end_of_statement

_CONNECTIVE = re.compile(rb"\b(?:and|or)\b")
_MAX_CHAIN = 2000
"""LibCST's parser crashes the process on some thousands of `and` or `or` in a row.

Other deep shapes never get this far: `ast` has refused them.
"""


def _is_codemod(kind: type) -> bool:
    # By name: `libcst.codemod` is slow to import, and a plain transformer does without it.
    return any(base.__module__.startswith("libcst.codemod.") for base in kind.__mro__)


def is_transformer(value: object) -> bool:
    """Whether `value` is a transformer or codemod: an instance, or a class that needs no more."""
    kind = value if inspect.isclass(value) else type(value)
    is_codemod = _is_codemod(kind) and hasattr(kind, "transform_module")
    if inspect.isabstract(kind) or not (is_codemod or issubclass(kind, libcst.CSTTransformer)):
        return False
    if kind is value:
        try:
            inspect.signature(kind).bind(*["context"] * is_codemod)
        except TypeError:
            return False
    return True


def from_transformer(transformer: Any, name: str) -> Rule:
    kind = transformer if inspect.isclass(transformer) else type(transformer)
    doc = vars(kind).get("DESCRIPTION") or kind.__doc__ or f"Apply the transformer {kind.__name__}"

    def rewrite(path: str, text: str) -> tuple[str, str]:
        if _has_long_chain(text.encode()):
            raise AmpfixError("nested too deeply for LibCST")
        try:
            tree = libcst.parse_module(text)
        except libcst.ParserSyntaxError as error:
            raise AmpfixError(f"LibCST cannot parse line {error.raw_line}") from None
        run = _run_codemod if _is_codemod(kind) else _run_transformer
        return tree.code, run(transformer, tree, path).code

    if kind is transformer:
        name = kind.__name__
    return rewriting_rule(name, inspect.cleandoc(doc), rewrite)


def _has_long_chain(code: bytes) -> bool:
    position = 0
    while position < len(code) - _MAX_CHAIN:
        start, position = position, end_of_statement(code, position)
        if len(_CONNECTIVE.findall(code, start, position)) > _MAX_CHAIN:
            return True
    return False


def _fresh(transformer: Any, *arguments: object) -> Any:
    """Each file gets a transformer of its own, so that no state leaks from one to the next."""
    make: Any = transformer
    return make(*arguments) if inspect.isclass(transformer) else copy.deepcopy(transformer)


def _run_transformer(transformer: Any, tree: libcst.Module, _path: str) -> libcst.Module:
    fresh = _fresh(transformer)
    if fresh.get_inherited_dependencies():
        return libcst.MetadataWrapper(tree, unsafe_skip_copy=True).visit(fresh)
    return tree.visit(fresh)


def _run_codemod(codemod: Any, tree: libcst.Module, path: str) -> libcst.Module:
    from libcst.codemod import CodemodContext, SkipFile
    from libcst.helpers import calculate_module_and_package

    names = calculate_module_and_package(".", path)
    context = CodemodContext(
        filename=path, full_module_name=names.name, full_package_name=names.package
    )
    fresh = _fresh(codemod, context)
    fresh.context = context
    try:
        changed: libcst.Module = fresh.transform_module(tree)
    except SkipFile:
        return tree
    return changed
