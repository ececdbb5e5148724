"""The results of NumPy, pandas and scikit-learn calls."""

import ast
from dataclasses import replace
from functools import reduce

from ampfix.analysis.library import numpy as table
from ampfix.analysis.library.dtypes import NAMES
from ampfix.analysis.syntax.nodes import argument, literal
from ampfix.analysis.tensors import dtypes
from ampfix.analysis.tensors.facts import (
    UNKNOWN,
    Fact,
    Facts,
    Kind,
    as_kind,
    floating,
    merged,
    promoted,
)
from ampfix.analysis.values.abstract import Field, Frame, Made, Part, Values
from ampfix.analysis.values.origins import constants, origin

_ARRAY: Facts = (Fact("numpy"),)


def _array(dtype: str, at: ast.AST) -> Facts:
    return (Fact("numpy", dtype, at),)


def _input(call: ast.Call, index: int, frame: Frame | None) -> Facts:
    return dtypes.dtype_of(argument(call, index), frame)


def _converted(node: ast.expr | None, frame: Frame | None, at: ast.AST) -> Facts:
    """`np.asarray(node)`. The items of a display are promoted together."""
    if isinstance(node, ast.List | ast.Tuple):
        parts = [_converted(element, frame, at) for element in node.elts]
        joined = reduce(lambda a, b: promoted(a, b, at), parts) if parts else _array("float64", at)
        return merged(replace(fact, kind="numpy", scalar=False) for fact in joined)
    facts = dtypes.dtype_of(node, frame)
    return as_kind(
        merged(replace(f, witness=at) if f.kind == "python" else f for f in facts), "numpy"
    )


def _told(call: ast.Call, dtype: ast.expr | None, source: Facts, frame: Frame | None) -> Facts:
    """The result of a cast. Times stay times, and a datetime cast makes them."""
    wide = next((fact.wide for fact in source if fact.wide), None)
    if any("datetime64" in str(name) for name in constants(dtype, frame)):
        wide = call
    return tuple(replace(f, wide=wide) for f in dtypes.with_dtype("numpy", dtype, frame, call))


def of_function(call: ast.Call, api: str, frame: Frame | None) -> Facts:
    library, _, name = api.partition(".")
    if library == "numpy":
        dtype = argument(call, table.DTYPE_POSITION.get(name), "dtype")
        source = _input(call, 0, frame) if dtype and "array" in name else ()
        return _told(call, dtype, source, frame) or _of_numpy(call, name, frame)
    if library == "pandas":
        if name in ("to_datetime", "date_range"):
            return (Fact("pandas", "", call, wide=call),)
        if name in ("DataFrame", "Series") and not argument(call, None, "dtype"):
            return as_kind(_input(call, 0, frame), "pandas")
        told = dtypes.with_dtype("pandas", argument(call, None, "dtype"), frame, call)
        return told or (Fact("pandas", "", call),)
    if library == "sklearn":
        return _transformed(table.SKLEARN_TRANSFORMS.get(name, ""), call, frame) or UNKNOWN
    if api in table.IMAGES:
        return _array("uint8", call)
    if api in table.IMAGE_OPERATIONS:
        return as_kind(_input(call, 0, frame), "numpy")
    if api.startswith("PIL.Image."):
        return (Fact("", "uint8", call),)
    return _array("complex", call) if api in table.OTHER_COMPLEX else UNKNOWN


def _transformed(result: str, call: ast.Call, frame: Frame | None) -> Facts:
    if result != "floating":
        return _array(result, call) if result else ()
    source = floating(as_kind(_input(call, 0, frame), "numpy"), call)
    # Scaling makes times usable. It keeps float32, which a data frame's columns seldom are.
    return merged(Fact("numpy", fact.dtype, fact.witness or call) for fact in source)


def _of_numpy(call: ast.Call, name: str, frame: Frame | None) -> Facts:
    first = argument(call, 0)
    if name.startswith("random."):
        return _random(call, name.removeprefix("random."), frame) or _ARRAY
    if name in table.FIXED:
        return _array(table.FIXED[name], call)
    if name in NAMES:
        return tuple(Fact("numpy", NAMES[name], call, f.scalar) for f in _input(call, 0, frame)[:1])
    if name in table.SAME or name in table.JOINS:
        return _converted(first, frame, call)
    if name in table.FLOATING:
        return floating(_converted(first, frame, call), call)
    if name in table.REDUCTIONS or name in table.FLOAT_REDUCTIONS:
        return _reduced(call, name, _converted(first, frame, call), 1)
    if name in ("abs", "absolute", "real", "imag", "angle"):
        facts = _converted(first, frame, call)
        return merged(Fact("numpy") if fact.dtype == "complex" else fact for fact in facts)
    if name == "full":
        return merged(replace(f, scalar=False) for f in _converted(argument(call, 1), frame, call))
    if name == "arange":
        bounds = [fact for arg in call.args for fact in dtypes.dtype_of(arg, frame)]
        is_float = any(fact.dtype.startswith("float") for fact in bounds)
        return _array("float64" if is_float else "int64", call)
    if name == "where" and len(call.args) == 1:
        return _array("int64", call)
    if (
        name in table.BINARY
        or name in table.FLOAT_BINARY
        or name in ("where", "einsum", "meshgrid")
    ):
        operands = call.args[1:] if name in ("where", "einsum") else call.args[:2]
        known = [dtypes.dtype_of(operand, frame) for operand in operands]
        if name == "append":
            known = [_converted(operand, frame, call) for operand in operands]
        result = as_kind(reduce(lambda a, b: promoted(a, b, call), known or [_ARRAY]), "numpy")
        if name == "where":
            result = merged(replace(fact, scalar=False) for fact in result)
        return floating(result, call) if name in table.FLOAT_BINARY else result
    return _ARRAY


def _reduced(call: ast.Call, name: str, facts: Facts, axis_at: int) -> Facts:
    whole = argument(call, axis_at, "axis") is None
    facts = merged(replace(fact, scalar=whole and fact.kind == "numpy") for fact in facts)
    if name in table.FLOAT_REDUCTIONS:
        return floating(facts, call)
    counted = name == "sum"
    return merged(replace(f, dtype="int64") if counted and f.dtype == "bool" else f for f in facts)


def _random(call: ast.Call, name: str, frame: Frame | None) -> Facts:
    if name in ("choice", "permutation"):
        facts = _converted(argument(call, 0), frame, call)
        return merged(replace(fact, scalar=False) for fact in facts)
    if name not in table.RANDOM:
        return ()
    told = dtypes.with_dtype("numpy", argument(call, None, "dtype"), frame, call)
    return told or _array(table.RANDOM[name], call)


def of_object_method(call: ast.Call, name: str, owners: Values, frame: Frame | None) -> Facts:
    """A method of a random generator or a scikit-learn transformer."""
    found: list[Fact] = []
    for owner in owners:
        while isinstance(owner, Made) and owner.api == ".fit" and isinstance(owner.node, ast.Call):
            fitted = owner.node.func
            inner = origin(getattr(fitted, "value", None), owner.frame)
            owner = next(
                (v for v in inner if isinstance(v, Made) and v.api != ".fit"), Made(call, None)
            )
        if not isinstance(owner, Made) or not isinstance(owner.node, ast.Call):
            continue
        if owner.api in table.GENERATORS:
            found += _random(call, name, frame)
        elif owner.api.startswith("sklearn.") and name.endswith("transform"):
            told = dtypes.with_dtype(
                "numpy", argument(owner.node, None, "dtype"), owner.frame, call
            )
            result = table.SKLEARN_TRANSFORMS.get(owner.api.removeprefix("sklearn."), "")
            found += told or _transformed(result, call, frame) or _ARRAY
    return merged(found)


def of_method(call: ast.Call, name: str, owner: Fact, frame: Frame | None) -> Facts:
    kind: Kind = "pandas" if owner.kind == "pandas" and name != "to_numpy" else "numpy"
    casts = name == "astype" or (name in ("to_numpy", "view") and owner.kind)
    if casts and (told := _told(call, argument(call, 0, "dtype"), (owner,), frame)):
        return as_kind(told, kind)
    if name == "to_numpy":
        return (replace(owner, kind="numpy"),)
    if name in table.SAME_METHODS or (name in ("resize", "convert", "crop") and not owner.kind):
        return (owner,)
    if name in table.REDUCTIONS or name in table.FLOAT_REDUCTIONS:
        return _reduced(call, name, (owner,), 0)
    if name in table.FIXED and name.startswith(("arg", "nonzero", "any", "all")):
        return (Fact(owner.kind, table.FIXED[name], call),)
    if name == "dot":
        return promoted((owner,), _input(call, 0, frame), call)
    return (Fact("pandas"),) if owner.kind == "pandas" or name in table.PANDAS_METHODS else UNKNOWN


def of_part(part: Part) -> Facts:
    """One of the several results of a scikit-learn function; nothing for any other part."""
    whole, key = part.whole, part.key
    if not isinstance(whole, Made) or not isinstance(call := whole.node, ast.Call):
        return ()
    library, _, name = whole.api.partition(".")
    if whole.api == "numpy.unique" and any(literal(k.value) is True for k in call.keywords):
        return _array("int64", call) if isinstance(key, int) and key else ()
    if library != "sklearn":
        return ()
    if name in table.SKLEARN_TARGETS:
        if key in (0, "data", "images", Field("data"), Field("images")):
            return _array("float64", call)
        is_target = key in (1, "target", Field("target"))
        return _array(table.SKLEARN_TARGETS[name], call) if is_target else UNKNOWN
    if name in ("train_test_split", "shuffle", "resample") and isinstance(key, int):
        return _input(call, key // 2 if name == "train_test_split" else key, whole.frame)
    return ()
