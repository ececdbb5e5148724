"""Whether a call's `**options` may hold a dtype."""

import ast
from collections.abc import Iterator

from ampfix.analysis.frameworks.libraries import is_exported
from ampfix.analysis.graphs import reachable
from ampfix.analysis.syntax.nodes import class_of, function_of
from ampfix.analysis.values import containers
from ampfix.analysis.values.abstract import Frame, Unknown, Value
from ampfix.analysis.values.calls import callers, function_escapes, spread
from ampfix.analysis.values.origins import expanded, is_keywords, is_opaque


def may_hide_dtype(call: ast.Call, frame: Frame | None = None) -> bool:
    """Whether options of unknown content, or those of some caller, could hold one."""
    options = reachable(spread(call, frame), _passed_options)
    return not all(containers.is_mapping(value) or _has_no_dtype(value) for value in options)


def _passed_options(options: Value) -> Iterator[Value]:
    """The `**options` with which a function that takes `**kwargs` is called."""
    function = function_of(options.node) if isinstance(options, Unknown) else None
    for frame in callers(function) if function and is_keywords(options) else ():
        assert frame.call
        yield from spread(frame.call, frame.caller)


def _has_no_dtype(options: Value) -> bool:
    """Whether every call that fills a `**kwargs` is known, and none names a dtype."""
    if not isinstance(options, Unknown) or not is_keywords(options):
        return False
    function = function_of(options.node)
    assert function
    has_known_callers = callers(function) and not function_escapes(function)
    is_public = is_exported(class_of(function) or function)
    dtypes = expanded(containers.item(Unknown(options.node), "dtype"))
    return bool(has_known_callers) and not is_public and all(map(is_opaque, dtypes))
