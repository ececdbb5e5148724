"""How a function or a layer already handles dtypes: by casts, by tests, or by the policy."""

import ast

from ampfix.analysis.library import tensorflow as table
from ampfix.analysis.project import is_in_test
from ampfix.analysis.queries import query
from ampfix.analysis.syntax.definitions import definitions
from ampfix.analysis.syntax.nodes import (
    Callable,
    Def,
    ancestors,
    argument,
    class_of,
    contains,
    function_of,
    last_name,
    module_of,
    walk_running,
)
from ampfix.analysis.tensors.dtypes import named_dtypes
from ampfix.analysis.tensors.keras import operations
from ampfix.analysis.tensors.keras.dtypes import is_given_dtype, sets_own_dtype
from ampfix.analysis.values import classes, members
from ampfix.analysis.values.call_graph import own_calls
from ampfix.analysis.values.frames import enter
from ampfix.analysis.values.origins import expanded, returned


@query(bottom=False)
def casts_back(function: Callable) -> bool:
    """Whether a function returns the result of a cast to something other than float32."""
    results = {getattr(value, "node", None) for value in expanded(returned(enter(function)))}
    casts = (
        c for c in own_calls(function) if c in results and operations.operation_name(c) == "cast"
    )
    return any(named_dtypes(argument(cast, 1, "dtype")) != ["float32"] for cast in casts)


@query(bottom=False)
def branches_on_dtype(function: ast.AST) -> bool:
    tests = (node.test for node in walk_running(function) if isinstance(node, ast.If))
    return any(
        isinstance(test, ast.Compare)
        and last_name(test.left) == "dtype"
        and named_dtypes(test.comparators[0]) == ["float32"]
        for test in tests
    )


@query(bottom=False)
def is_dtype_aware(function: ast.AST) -> bool:
    """Whether a function casts to a computed dtype, or its class reads the policy."""
    casts = (call for call in own_calls(function) if operations.operation_name(call) == "cast")
    if any(last_name(argument(cast, 1, "dtype")).endswith("dtype") for cast in casts):
        return True
    owner, attributes = class_of(function) or function, module_of(function).attributes
    named = (node for name in table.SIGNS_OF_CARE for node in attributes.get(name, ()))
    return any(contains(owner, node) for node in named)


def policy_layer_self(node: ast.AST) -> ast.arg | None:
    """The `self` of the method around `node`, if its class is a layer that follows the policy."""
    method = next((above for above in ancestors(node) if classes.self_of(above)), None)
    cls = class_of(method)
    is_following = method and cls and classes.is_keras(cls) and not sets_own_dtype(cls)
    return classes.self_of(method) if method and is_following else None


def in_metric(node: ast.AST) -> bool:
    """Whether `node` lies in a `Metric` whose compute dtype follows the policy, as on Keras 2."""
    cls = class_of(function_of(node))
    return bool(cls and classes.is_metric(cls) and not sets_own_dtype(cls))


def unpinned_layer_self(node: ast.AST) -> ast.arg | None:
    """Like `policy_layer_self`, but None if any instance of the layer is given a dtype. Its
    sublayers would not share that dtype."""
    this = policy_layer_self(node)
    cls = class_of(function_of(this)) if this else None
    constructions = (use.node for use in members.constructions(cls)) if cls else ()
    return None if any(is_given_dtype(c) and not is_in_test(c) for c in constructions) else this


def extra_input(read: ast.Name) -> ast.arg | None:
    """The parameter of a policy-following layer's `call` that `read` refers to, if any."""
    function = function_of(read)
    if not isinstance(function, Def) or function.name != "call" or not policy_layer_self(read):
        return None
    bindings = definitions(read)
    return bindings[0] if len(bindings) == 1 and isinstance(bindings[0], ast.arg) else None
