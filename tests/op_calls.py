"""The source text of a real call of a library operation, from its record.

The text needs `SAMPLE` and its library's line in `IMPORTS` before it, and nothing else.
"""

import ast

from ampfix.analysis.library.ops import OPERANDS, TENSORS

IMPORTS = {
    "numpy": "import numpy as np",
    "torch": "import torch",
    "tensorflow": "import tensorflow as tf",
    "keras": "import tensorflow as tf, keras, tf_keras",
}
SAMPLE = '''
import functools
import numpy as np

@functools.cache
def _sample(shape, whole):
    values = np.random.default_rng(0).uniform(0.05, 0.2, shape)
    if len(shape) > 1 and shape[-1] == shape[-2]:
        values = (values + values.swapaxes(-1, -2)) / 2 + 0.7 * np.eye(shape[-1])
    return np.ceil(values * 3) if whole else values

def sample(shape, whole=False):
    """Numbers between 0 and 1, or whole ones from 1 to 3. A square is positive definite."""
    return np.array(_sample(shape, whole))
'''
SIDE = 4
_ARGUMENTS = {"axis": "0", "keepdims": "True", "shape": "(4, 4)", "fill": "1"}
_OBJECTS = {
    "numpy.random.Generator.": "np.random.default_rng().",
    "numpy.": "np.",
    "tensorflow.random.Generator.": "tf.random.get_global_generator().",
    "tensorflow.": "tf.",
    "keras.backend.": "tf_keras.backend.",
}


def dtype_text(library, dtype):
    return {"numpy": f"np.{dtype}", "torch": f"torch.{dtype}"}.get(library, repr(dtype))


def tensor_text(library, shape, dtype):
    values = f"sample({shape}{'' if 'float' in dtype or 'complex' in dtype else ', True'})"
    return _converted(library, values, dtype)


def _converted(library, values, dtype):
    if library == "numpy":
        return f"{values}.astype(np.{dtype})"
    if library == "torch":
        return f"torch.tensor({values}, dtype=torch.{dtype})"
    return f"tf.constant({values}.astype({dtype!r}))"


def sample_shape(parameter):
    if parameter.sample.startswith("["):
        return tuple(ast.literal_eval(parameter.sample))
    return (SIDE,) * int(parameter.sample or 2)


def argument_text(op, parameter, dtype="float32", shape=None):
    """A sample argument. `dtype` is the operands'."""
    role, library = parameter.role, "numpy" if parameter.name == "ndarray" else op.library
    if role not in TENSORS:
        told = dtype_text(library, dtype)
        return told if role == "dtype" else _ARGUMENTS.get(role, parameter.sample)
    shape = sample_shape(parameter) if shape is None else shape
    if role in ("index", "mask"):
        integer = "int64" if library in ("numpy", "torch") else "int32"
        text = _converted(library, f"np.ones({shape})", "bool" if role == "mask" else integer)
    else:
        text = tensor_text(library, shape, dtype)
    if parameter.listed:
        return f"[{text}]" if role == "index" else f"[{text}, {text}]"
    return f"{text}, {text}" if parameter.variadic else text


def is_method_only(op):
    return op.name.startswith(("torch.Tensor.", "numpy.ndarray."))


def callee_text(op):
    """A function of `tensorflow` that is not at the top is in `tf.math` or `tf.compat.v1`."""
    start = next((start for start in _OBJECTS if op.name.startswith(start)), "")
    text = _OBJECTS.get(start, "") + op.name.removeprefix(start)
    if start == "tensorflow.":
        import tensorflow as tf

        homes = {"tf.": tf, "tf.math.": tf.math, "tf.compat.v1.": tf.compat.v1}
        path = op.name.split(".")[1:]
        text = next((h + ".".join(path) for h in homes if _has(homes[h], path)), text)
    return text if op.constructor is None else f"{text}({op.constructor})"


def _has(home, path):
    return not path or (hasattr(home, path[0]) and _has(getattr(home, path[0]), path[1:]))


def call_text(op, dtype="float32", given=None, *, keywords=False, method=False, callee=None):
    """A call with operands of `dtype`, and samples for the other required parameters.

    `given` maps a parameter's name to the text of its argument, or to None to leave it out.
    """
    given = given or {}
    method = method or is_method_only(op)
    passed = []
    for parameter in op.parameters:
        own = dtype if parameter.role in (*OPERANDS, "any") else "float32"
        sample = None if parameter.optional else argument_text(op, parameter, own)
        if (text := given.get(parameter.name, sample)) is None:
            continue
        in_place = parameter.position == len(passed) and not any(name for name, _ in passed)
        named = not in_place or (keywords and parameter.by_keyword and (passed or not method))
        spread = "*" if parameter.variadic and parameter.role == "shape" else ""
        passed.append((f"{parameter.name}=" if named else spread, text))
    callee = f"{passed.pop(0)[1]}.{op.short_name}" if method else callee or callee_text(op)
    return f"{callee}({', '.join(name + text for name, text in passed)})"


def first_operand(op):
    return next(iter(op.having(*OPERANDS)), None)
