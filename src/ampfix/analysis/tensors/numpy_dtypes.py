"""The dtypes that NumPy's neighbours give: pandas, scikit-learn and the image libraries."""

import ast
from dataclasses import replace

from ampfix.analysis.library import numpy as table
from ampfix.analysis.library.dtypes import NAMES
from ampfix.analysis.syntax.nodes import argument, literal
from ampfix.analysis.tensors.arrays import Arrays
from ampfix.analysis.tensors.facts import UNKNOWN, Fact, Facts, as_kind, floating, merged
from ampfix.analysis.tensors.operations import Operation, function_call, method_call
from ampfix.analysis.values.abstract import AllocationSite, Field, Frame, Part, Value
from ampfix.analysis.values.origins import origin


def _array(dtype: str, at: ast.AST) -> Facts:
    return (Fact("numpy", dtype, at),)


def of_function(domain: Arrays, call: ast.Call, api: str, frame: Frame | None) -> Facts:
    library, _, name = api.partition(".")
    if library == "numpy" and name in NAMES:
        is_number = all(fact.scalar for fact in domain.first_argument(call, frame))
        return (Fact("numpy", NAMES[name], call, is_number),)
    if library == "numpy":
        return domain.operation(function_call(call, api), frame)
    if library == "pandas":
        if name in ("to_datetime", "date_range"):
            return (Fact("pandas", "", call, large_source=call),)
        if name in ("DataFrame", "Series") and not argument(call, None, "dtype"):
            return as_kind(domain.first_argument(call, frame), "pandas")
        explicit = domain.explicit("pandas", argument(call, None, "dtype"), frame, call)
        return explicit or (Fact("pandas", "", call),)
    if library == "sklearn" and name in table.SKLEARN_TRANSFORMS:
        return _transformed(domain, name, call, frame)
    if api in table.IMAGES:
        return _array("uint8", call)
    if api in table.IMAGE_OPERATIONS:
        return as_kind(domain.first_argument(call, frame), "numpy")
    if api.startswith("PIL.Image."):
        return (Fact("", "uint8", call),)
    return _array("complex", call) if api in table.OTHER_COMPLEX else UNKNOWN


def _transformed(domain: Arrays, name: str, call: ast.Call, frame: Frame | None) -> Facts:
    if (result := table.SKLEARN_TRANSFORMS.get(name, "")) != "floating":
        return _array(result, call)
    source = floating(as_kind(domain.first_argument(call, frame), "numpy"), call)
    # Scaling makes times usable. It keeps float32, which a data frame's columns seldom are.
    return merged(Fact("numpy", fact.dtype, fact.witness or call) for fact in source)


def of_object_method(domain: Arrays, call: ast.Call, owner: Value, frame: Frame | None) -> Facts:
    """A method of a random generator or a scikit-learn transformer; nothing for any other."""
    name = method_call(call).name
    if (
        isinstance(owner, AllocationSite)
        and owner.api == ".fit"
        and isinstance(owner.node, ast.Call)
    ):
        fitted = origin(method_call(owner.node).receiver, owner.frame)
        owner = next(
            (v for v in fitted if isinstance(v, AllocationSite) and v.api != ".fit"), owner
        )
    if not isinstance(owner, AllocationSite) or not isinstance(owner.node, ast.Call):
        return ()
    if home := table.GENERATORS.get(owner.api):
        return domain.operation(function_call(call, f"{home}.{name}"), frame)
    if owner.api.startswith("sklearn.") and name.endswith("transform"):
        explicit = domain.explicit("numpy", argument(owner.node, None, "dtype"), owner.frame, call)
        return explicit or _transformed(domain, owner.api.removeprefix("sklearn."), call, frame)
    return ()


def of_method(domain: Arrays, call: ast.Call, owner: Fact, frame: Frame | None) -> Facts:
    """A method of an array, a data frame or an image."""
    op = method_call(call, "numpy")
    name, kind = op.name, owner.kind
    if (name in ("astype", "to_numpy") or (name == "view" and kind)) and argument(call, 0, "dtype"):
        cast = domain.operation(Operation("astype", call, op.receiver, "numpy"), frame)
        return as_kind(cast, "pandas" if kind == "pandas" and name == "astype" else "numpy")
    if name in ("to_numpy", "toarray", "todense"):
        return (replace(owner, kind="numpy"),)
    if name in table.SAME_METHODS or (name in ("resize", "convert", "crop") and not kind):
        return (owner,)
    if op.record and kind != "python":
        found = domain.operation(op, frame, (owner,))
        return merged(f if kind == "numpy" else replace(f, kind=kind, scalar=False) for f in found)
    return (Fact("pandas"),) if kind == "pandas" or name in table.PANDAS_METHODS else UNKNOWN


def of_part(domain: Arrays, part: Part) -> Facts:
    """One of the several results of a function; nothing for any other part."""
    whole, key = part.whole, part.key
    if not isinstance(whole, AllocationSite) or not isinstance(call := whole.node, ast.Call):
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
        index = key // 2 if name == "train_test_split" else key
        return domain.evaluate(argument(call, index), whole.frame)
    return ()
