"""TensorFlow's graph rewriters, which give half precision without a Keras policy."""

import ast
from collections.abc import Iterator

from ampfix.analysis.library.third_party import ITEX_PACKAGE
from ampfix.analysis.syntax.module import Module
from ampfix.analysis.syntax.nodes import ancestors, argument, last_name, parent
from ampfix.analysis.values.origins import constants, library_names

ITEX = "Intel's ITEX auto mixed precision"
GRAPPLER = "Grappler's mixed-precision rewrite"
SWITCHES = {
    "ITEX_AUTO_MIXED_PRECISION": ITEX,
    "TF_ENABLE_AUTO_MIXED_PRECISION": GRAPPLER,
    "auto_mixed_precision": GRAPPLER,
    "auto_mixed_precision_mkl": GRAPPLER,
    "auto_mixed_precision_onednn_bfloat16": GRAPPLER,
}
"""Environment variables and options, with the mechanism that each turns on."""

GRAPH_REWRITE = "enable_mixed_precision_graph_rewrite"
_OFF = (0, None, "0", "false", "False", "OFF", "off", "")


def switched_on(module: Module, or_unknown: bool = False) -> Iterator[tuple[ast.AST, str]]:
    """Where a file turns a graph rewriter on, with the rewriter's name."""
    for node in module.all(ast.Constant):
        key = node.value
        if isinstance(key, str) and key in SWITCHES and _is_on(_value_under(node), or_unknown):
            is_variable = key.isupper()
            if is_variable or module.attributes.get("set_experimental_options"):
                yield node, SWITCHES[key]
    named: list[tuple[ast.AST, str, ast.expr | None]] = [
        (keyword, keyword.arg, keyword.value)
        for keyword in module.all(ast.keyword)
        if keyword.arg and keyword.arg in SWITCHES
    ]
    for name in SWITCHES:
        stores = (n for n in module.attributes.get(name, ()) if isinstance(n.ctx, ast.Store))
        named += ((store, name, getattr(parent(store), "value", None)) for store in stores)
    for at, name, value in named:
        enums = [n for n in library_names(value) if n.endswith(".ON")]
        if any(constant.startswith(ITEX_PACKAGE) for constant in enums):
            yield at, ITEX
        elif enums or (_is_on(value, or_unknown) and (name.isupper() or _is_grappler_option(at))):
            yield at, SWITCHES[name]
    for node in (*module.attributes.get(GRAPH_REWRITE, ()), *module.names.get(GRAPH_REWRITE, ())):
        if any(name.startswith("tensorflow.") for name in library_names(node)):
            yield node, f"`{GRAPH_REWRITE}`, which makes tf_keras raise,"


def _is_grappler_option(at: ast.AST) -> bool:
    if isinstance(at, ast.Attribute):
        return last_name(at.value) == "rewrite_options"
    outer = (last_name(above.func) for above in ancestors(at) if isinstance(above, ast.Call))
    return not {"set_experimental_options", "RewriterConfig"}.isdisjoint(outer)


def _value_under(key: ast.Constant) -> ast.expr | None:
    """What is stored under a key: in a dict, by assignment, by `setdefault` or by `putenv`."""
    match above := parent(key):
        case ast.Dict() if key in above.keys:
            return above.values[above.keys.index(key)]
        case ast.Subscript(ctx=ast.Store()):
            return getattr(parent(above), "value", None)
        case ast.Call() if last_name(above.func) in ("setdefault", "putenv"):
            return argument(above, 1)
    return None


def _is_on(value: ast.expr | None, or_unknown: bool) -> bool:
    return any(or_unknown if option is ... else option not in _OFF for option in constants(value))
