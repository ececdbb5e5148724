"""Runs a library operation on samples, and says what its record should be."""

import contextlib
import copy
import functools
import inspect
import itertools
import warnings
from dataclasses import replace

import numpy as np
from op_calls import (
    IMPORTS,
    SAMPLE,
    SIDE,
    argument_text,
    call_text,
    callee_text,
    dtype_text,
    first_operand,
    is_method_only,
    sample_shape,
)

from ampfix.analysis.library.ops import GROUPS, JUDGEMENTS, OPERANDS, PROMOTED, TENSORS, parse

DTYPES = {
    **{name: name for name in ("bool", "uint8", "int16")},
    **{"int32": "int64", "int64": "int64"},
    **{name: name for name in ("float16", "bfloat16", "float32", "float64")},
    "complex64": "complex",
}
"""The dtypes that are tried, with the analysis's name for each."""
_OTHERS = {"int8": "int16", "uint16": "int16", "uint32": "int64", "uint64": "int64"}
_SPREADS = ((40, 0), (-2, 0), (0.01, 0), (400, 1000))
"""The scale and the centre of the values that operations are given."""
_RANKS = ("shape", "reduce", "reduce_one", "same", "broadcast", "drop", "+1", "-1", "0", "1", "2")


class WrongSignature(Exception):
    """The operation cannot be called as its record says."""


@functools.cache
def namespace(library):
    names = {}
    exec(f"{SAMPLE}\n{IMPORTS[library]}", names)
    # Filtering tracebacks makes errors, of which there are thousands, slow.
    if "tf" in names:
        names["tf"].debugging.disable_traceback_filtering()
    if "keras" in names:
        names["keras"].config.disable_traceback_filtering()
    return names


def evaluated(library, text, **variables):
    names = namespace(library)
    with warnings.catch_warnings(action="ignore"):
        return eval(text, names, variables)


def leaves(result):
    """The tensors of a result; of a layer or a pair, the first comes first."""
    if isinstance(result, tuple | list):
        return [leaf for part in result if part is not None for leaf in leaves(part)]
    return [result]


def dtype_name(tensor):
    dtype = tensor.dtype if hasattr(tensor, "dtype") else np.asarray(tensor).dtype
    name = getattr(dtype, "name", str(dtype)).removeprefix("torch.")
    return "complex" if "complex" in name else {**DTYPES, **_OTHERS}.get(name, "?")


def _values(tensor):
    tensor = tensor.detach().resolve_conj().resolve_neg() if hasattr(tensor, "detach") else tensor
    return np.asarray(tensor).ravel()


class Trials:
    def __init__(self, op):
        self.op = op
        self.first = first_operand(op)
        self.is_torch = op.library == "torch"
        self.narrow, self.wide = (
            ("float32", "float64") if op.library in ("numpy", "torch") else ("float16", "float32")
        )
        self.callee = None if is_method_only(op) else evaluated(op.library, callee_text(op))
        self.axis = {p.name: "0" for p in op.having("axis")[:1]}
        self.error = None
        plain = [name for name in DTYPES if op.library != "numpy" or name != "bfloat16"]
        self.results = {name: self.run(name) for name in (plain if self.first else ["float32"])}
        order = ("float32", "int32", "int64", "complex64", "bool", "uint8")
        self.dtype = next((name for name in order if self.results.get(name) is not None), None)
        if self.dtype is None:
            self.require("float32")

    def run(self, dtype=None, given=None, variables=None, **how):
        """The result, or None if the call raises."""
        text = call_text(self.op, dtype or self.dtype, given, callee="callee", **how)
        try:
            return evaluated(self.op.library, text, callee=self.callee, **variables or {})
        except Exception as error:
            self.error = f"{text}: {error!r}"[:400]
            return None

    def require(self, *arguments, **how):
        if (result := self.run(*arguments, **how)) is None:
            raise WrongSignature(self.error)
        return result

    @functools.cached_property
    def is_pair(self):
        result = self.run(given=self.axis)
        is_two = isinstance(result, tuple) and len(result) == 2 and self.dtype == "float32"
        return is_two and [*map(dtype_name, leaves(result))] == ["float32", "int64"]

    def dtype_of(self, result):
        if result is None:
            return None
        tensors = leaves(result)[: 1 if self.op.constructor is not None or self.is_pair else None]
        names = set(map(dtype_name, tensors))
        return names.pop() if len(names) == 1 else "?"

    def check_signature(self):
        """Each parameter has the name, position and role that the record gives it."""
        op = self.op
        self.require(keywords=True)
        for parameter in op.parameters:
            name, text = parameter.name, argument_text(op, parameter, self.dtype)
            if parameter.role == "dtype" and not self._chooses_dtype(parameter):
                raise WrongSignature(f"`{name}` does not choose the dtype")
            if parameter.role not in ("", "dtype") and parameter.optional:
                given = {**(self.axis if parameter.role == "keepdims" else {}), name: text}
                self.require(given=given)
                self.require(given=given, keywords=True)
            if parameter.role in ("index", "mask") and self.is_torch and not parameter.listed:
                result = self.run(given={name: f"{text}.double() + 0.5"})
                if result is not None and str(result) != str(self.run(given={name: text})):
                    raise WrongSignature(f"`{name}` takes fractions")
        with contextlib.suppress(ValueError, TypeError):
            real = list(inspect.signature(getattr(self.callee, "forward", self.callee)).parameters)
            for parameter in op.parameters:
                is_named = parameter.by_keyword and parameter.name in real
                if is_named and parameter.position not in (None, real.index(parameter.name)):
                    raise WrongSignature(f"`{parameter.name}` is not at {parameter.position}")

    def _chooses_dtype(self, parameter):
        operands = [{}, {self.first.name: "1"}] if self.first else [{}]
        return any(
            self.dtype_of(self.run(given={**given, parameter.name: text})) == dtype
            for dtype in ("float64", "int16", "int64")
            for text in [dtype_text(self.op.library, dtype)]
            for given in operands
        )

    def result_dtypes(self):
        """The record's `dtype` and `exceptions`."""
        if any(not parameter.optional for parameter in self.op.having("dtype")):
            return "?", {}
        found = {}
        for name, result in self.results.items():
            if (got := self.dtype_of(result)) is not None:
                found[DTYPES[name]] = got if found.get(DTYPES[name], got) == got else "?"
        gives_real = found.get("complex", "").startswith("float")
        keeps = self.first and set(found) == {*found.values()}
        if len(set(found.values())) == 1 and not keeps and not (gives_real and len(found) == 1):
            return found.popitem()[1], {}
        if gives_real:
            found["complex"] = "real"
        usual = found.get("float32", "same")
        base = "same" if usual == "float32" else usual
        return base, {k: v for k, v in found.items() if v != (k if base == "same" else base)}

    def refused(self):
        raising = {name for name, result in self.results.items() if result is None}
        if not self.first and self.op.library in ("tensorflow", "keras"):
            told = ((name, p.name) for name in GROUPS["half"] for p in self.op.having("dtype"))
            raising |= {name for name, key in told if self.run(given={key: repr(name)}) is None}
        integers = GROUPS["integer"] if {"int32", "int64"} <= raising else ()
        floats = raising & {"float16", "bfloat16", "float32", "float64"}
        return frozenset({*integers, *floats})

    def mixed(self, parameter, own, others, runner=None):
        """The result's dtype when one operand, or a list's last, has a dtype of its own."""
        text = argument_text(self.op, parameter._replace(listed=False, variadic=False), own)
        if parameter.listed or parameter.variadic:
            usual = argument_text(self.op, parameter._replace(listed=False, variadic=False), others)
            text = f"[{usual}, {text}]" if parameter.listed else f"{usual}, {text}"
        if "loss" not in self.op.traits or not self.is_torch or runner:
            return self.dtype_of((runner or self.run)(others, {parameter.name: text}))
        learning = argument_text(self.op, self.first, others) + ".requires_grad_()"
        result = self.run(others, {self.first.name: learning, parameter.name: text})
        with contextlib.suppress(RuntimeError, AttributeError):
            result.backward()
            return self.dtype_of(result)
        return None

    def role(self, parameter):
        """How an operand's dtype bears on the others'."""
        is_single = parameter is self.first and not (parameter.listed or parameter.variadic)
        is_alone = is_single and sum(not p.optional for p in self.op.having(*OPERANDS)) < 2
        if parameter.role not in ("x", "floats", "match", "any", "bound") or is_alone:
            return parameter.role
        narrow, wide = self.narrow, self.wide
        if self.results.get(narrow) is None:
            narrow, wide = "float32", "float64"
        if self.dtype != "float32" or (self.op.constructor and "loss" not in self.op.traits):
            return parameter.role
        up, down = self.mixed(parameter, wide, narrow), self.mixed(parameter, narrow, wide)
        if up is None or down is None:
            return parameter.role if is_single else "match"
        if up != down and up == self.dtype_of(self.results[narrow]):
            role = "any" if is_single or parameter is not self.first else "x"
        else:
            role = "bound" if parameter.role == "bound" else "x"
        is_target = self.is_torch and "loss" in self.op.traits and parameter.position == 1
        return "floats" if is_target and not self.mixed(parameter, "int64", narrow) else role

    def rank_samples(self):
        """What `Op.result_rank` is given for each call that runs, and the rank that it gave."""
        op = self.op
        tensors = [p for p in op.having(*TENSORS) if not p.optional or p.role == "bound"]
        tensors.sort(key=lambda parameter: parameter is not self.first)
        layouts = [[sample_shape(parameter) for parameter in tensors]]
        for own, others, side in (
            (1, 1, SIDE),
            (3, 3, SIDE),
            (1, 3, SIDE),
            (3, 1, SIDE),
            (3, 3, 1),
        ):
            layouts.append([(side,) * (others if n else own) for n in range(len(tensors))])
            layouts.append([*layouts[-1][:1], *layouts[0][1:]])
        layouts += [[(), *layouts[0][1:]], [(SIDE,) * 4, *layouts[0][1:]]] if tensors else []
        if any(parameter.sample.startswith("[") for parameter in tensors):
            del layouts[1:]
        axis, keepdims, shape = (op.having(role)[:1] for role in ("axis", "keepdims", "shape"))
        options = [({p.name: None for p in axis if p.optional}, int(bool(axis)), False)]
        if axis and axis[0].optional:
            options = [({}, 0, False), (self.axis, 1, False)]
        options += [({**self.axis, p.name: "True"}, len(axis), True) for p in keepdims]
        shapes = [(SIDE, SIDE), (1, SIDE, SIDE), (SIDE * SIDE,)] if shape else [None]
        layouts = dict.fromkeys(map(tuple, layouts))
        for layout, (given, axes, keeps), size in itertools.product(layouts, options, shapes):
            texts = {
                parameter.name: argument_text(op, parameter, self.dtype, own)
                for parameter, own in zip(tensors, layout, strict=True)
            }
            result = self.run(given={**texts, **given, **{p.name: str(size) for p in shape}})
            if isinstance(result, tuple) and self.is_pair:
                result = result[0]
            if result is not None:
                rank = None if isinstance(result, tuple | list) else len(np.shape(result))
                yield ([*map(len, layout)], axes, keeps, size and len(size)), rank

    def rank(self):
        """The record's own rule if it holds, since a record may say less; else one that does."""
        if self.op.rank == "?":
            return "?"
        samples = list(self.rank_samples())
        for rule in (self.op.rank, *_RANKS):
            op = replace(self.op, rank=rule)
            said = [(op.result_rank(*given), rank) for given, rank in samples]
            if rule.startswith(("reduce", "drop")) and not (self.axis or rule == self.op.rank):
                continue
            if any(ours is not None for ours, _ in said) and all(a in (None, b) for a, b in said):
                return rule
        return "?"

    def shares_memory(self):
        for dtype in DTYPES if self.first and self.op.library in ("numpy", "torch") else ():
            if self.results.get(dtype) is None or self.first.listed or self.first.variadic:
                continue
            operand = evaluated(self.op.library, argument_text(self.op, self.first, dtype))
            for leaf in leaves(self.run(dtype, {self.first.name: "x"}, {"x": operand})):
                if isinstance(operand, np.ndarray) and np.may_share_memory(leaf, operand):
                    return True
                with contextlib.suppress(AttributeError, RuntimeError, NotImplementedError):
                    if leaf.untyped_storage().data_ptr() == operand.untyped_storage().data_ptr():
                        return True
        return False

    def value_traits(self):
        """`random`, `selects` and `bounded`, from operands of both signs and some size."""
        op = self.op
        if "empty" in op.name or op.short_name in ("ndarray", "new"):
            return
        draws = (self.run(given={p.name: "(4, 4)" for p in op.having("shape")}) for _ in range(40))
        draws = draws if self._may_draw() else ()
        if not all(a == b for a, b in itertools.pairwise(str(leaves(d)[0]) for d in draws)):
            yield "random"
            return
        if not self.first or self.first.role == "like" or self.dtype != "float32":
            return
        if self.dtype_of(self.results["float32"]) != "float32":
            return
        runs = [self._run_on(scale, shift) for scale, shift in _SPREADS]
        if any(found is None for found in runs):
            return
        if all(np.isin(result, [0, 1, *given]).all() for given, result in runs[:2]):
            if op.having("fill") or not all(np.isin(result, [0, 1]).all() for _, result in runs):
                yield "selects"
        elif all((abs(result) <= 1.001).all() for _, result in runs):
            yield "bounded"

    def _run_on(self, scale, shift):
        """The values that go in and those that come out."""
        texts, given = {}, []
        operands = [p for p in self.op.having(*OPERANDS, "any") if not p.optional]
        for seed, parameter in enumerate(operands):
            shape = sample_shape(parameter)
            drawn = np.random.default_rng(seed).uniform(-1, 1, shape)
            values = np.float32(drawn * scale + shift)
            given += [*values.ravel()]
            plain, own = f"sample({shape})", f"np.array({values.tolist()})"
            texts[parameter.name] = argument_text(self.op, parameter).replace(plain, own)
        result = self.run(given=texts)
        return None if result is None else (given, _values(leaves(result)[0]))

    def _may_draw(self):
        words = ("rand", "normal", "uniform", "dropout", "bernoulli", "nomial", "poisson", "gumbel")
        return "random" in self.op.traits or any(word in self.op.name.lower() for word in words)

    def traits(self):
        op = self.op
        yield from op.traits.intersection(JUDGEMENTS)
        yield from self.value_traits()
        if self.is_pair:
            yield "pair"
        if self.shares_memory():
            yield "view"
        if op.constructor is not None and self.results.get("float64", 0) is None:
            yield "weights"
        if "method" in op.traits:
            as_method = {name: self.dtype_of(self.run(name, method=True)) for name in self.results}
            if as_method == {name: self.dtype_of(r) for name, r in self.results.items()}:
                yield "method"
        for parameter in op.having("dtype"):
            told = self.dtype_of(self.run(given={parameter.name: "None"}))
            if parameter.optional and told not in (None, self.dtype_of(self.results[self.dtype])):
                yield "infers"
        if op.library == "numpy" and self.dtype_of(self.results.get("float32")) == "float32":
            numbers = ({parameter.name: "0.5"} for parameter in op.having(*PROMOTED)[1:])
            if {self.dtype_of(self.run(given=given)) for given in numbers} - {None} == {"float64"}:
                yield "arrays"

    def autocast(self, device, parameters):
        """The class of a torch operation under autocast; None if autocast leaves it alone."""
        if not self.first or self.dtype != "float32" or "recurrent" in self.op.traits:
            return None
        half = "float16" if device == "cuda" else "bfloat16"
        on, off = (functools.partial(self._run_on_device, device, b) for b in (True, False))
        single = self.dtype_of(on("float32"))
        if single is None:
            return "refuses" if "unsafe to autocast" in self.error else "?"
        if single == half != self.dtype_of(self.results["float32"]):
            return "half"
        if self.dtype_of(on(half)) == single != self.dtype_of(off(half)):
            return "float32"
        for parameter in [p for p in parameters if p.role == "match" and not p.optional][:1]:
            on_mixed, off_mixed = (self.mixed(parameter, "float32", half, run) for run in (on, off))
            if on_mixed == "float32" != off_mixed:
                return "widest"
        return None

    def _run_on_device(self, device, autocast, dtype, given=None):
        import torch

        with _on_device(self.callee, device) as variables:
            text = call_text(self.op, dtype, given, callee="callee")
            # `torch.autocast("cuda")` switches itself off on a machine with no GPU.
            torch.set_autocast_enabled(device, autocast)
            try:
                return evaluated("torch", text.replace("torch.tensor(", "tensor("), **variables)
            except Exception as error:
                self.error = str(error)
                return None
            finally:
                torch.set_autocast_enabled(device, False)
                torch.clear_autocast_cache()


@functools.cache
def _fake_mode():
    from torch._subclasses.fake_tensor import FakeTensorMode
    from torch.fx.experimental.symbolic_shapes import ShapeEnv

    return FakeTensorMode(allow_non_fake_inputs=True, shape_env=ShapeEnv())


@contextlib.contextmanager
def _on_device(callee, device):
    """How to make tensors on a device, and a layer that lives there. CUDA's are fake."""
    import torch

    if device == "cpu":
        yield {"tensor": torch.tensor, "callee": callee}
        return

    def tensor(values, dtype):
        return torch.empty(np.shape(values), dtype=dtype, device="cuda")

    is_layer = isinstance(callee, torch.nn.Module)
    callee = copy.deepcopy(callee).eval() if is_layer else callee
    with _fake_mode(), torch.no_grad():
        for module in callee.modules() if is_layer else ():
            for held in (module._parameters, module._buffers):
                real = {name: value for name, value in held.items() if value is not None}
                held.update({n: tensor(np.empty(v.shape), v.dtype) for n, v in real.items()})
        yield {"tensor": tensor, "callee": callee}


def corrected(op):
    """The record as the library shows it to be. Only its signature and judgements are trusted."""
    trials = Trials(op)
    trials.check_signature()
    dtype, exceptions = trials.result_dtypes()
    parameters = tuple(p._replace(role=trials.role(p)) for p in op.parameters)
    devices = ("cpu", "cuda") if op.library == "torch" else ()
    return replace(
        op,
        parameters=parameters,
        dtype=dtype,
        exceptions=exceptions,
        rank=trials.rank(),
        traits=frozenset(trials.traits()),
        autocast={device: c for device in devices if (c := trials.autocast(device, parameters))},
        refuses=trials.refused(),
    )


def _listed(dtypes):
    names = [name for name in dict.fromkeys(DTYPES.values()) if name in dtypes]
    for group, members in GROUPS.items():
        if set(members) <= set(names):
            names = [*dict.fromkeys(group if name in members else name for name in names)]
    return ",".join(names)


def _parameter_text(parameter):
    name, role = "*" * parameter.variadic + parameter.name, parameter.role + parameter.sample
    if not parameter.role:
        return f"{name}={parameter.sample}" if parameter.sample else name
    return f"{name}: {f'[{role}]' if parameter.listed else role}{'?' * parameter.optional}"


def record_text(op):
    texts = []
    for parameter, after in itertools.pairwise([*op.parameters, None]):
        texts.append(_parameter_text(parameter))
        is_last = not after or after.by_keyword or after.variadic
        if not (parameter.by_keyword or parameter.variadic) and is_last:
            texts.append("/")
        if after and after.position is None and parameter.position is not None:
            texts += [] if parameter.variadic else ["*"]
    if op.parameters and op.parameters[0].position is None:
        texts.insert(0, "*")
    changes = [
        f"{_listed([old for old in op.exceptions if op.exceptions[old] == new])}>{new}"
        for new in sorted(set(op.exceptions.values()))
    ]
    settings = [f"{device}={kind}" for device, kind in op.autocast.items()]
    settings += [f"refuses={_listed(op.refuses)}"] if op.refuses else []
    if op.cuda_refuses is not None:
        settings.append(f"cuda_refuses={_listed(op.cuda_refuses) or 'none'}")
    name = "." * is_method_only(op) + op.short_name
    name += "" if op.constructor is None else f"({op.constructor})"
    result = " ".join([op.dtype, op.rank, *changes, *sorted(op.traits), *settings])
    return f"{name}({', '.join(texts)}) -> {result}"


def fault(home, line):
    """What is wrong with a record; nothing if the library agrees with it."""
    try:
        real = record_text(corrected(parse(home, line)))
    except WrongSignature as error:
        return f"{line}\n  cannot be called: {error}"
    return "" if real == line else f"{line}\n  should be\n{real}"
