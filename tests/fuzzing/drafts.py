"""What every generated program is made of: files, and statements that are wrapped at random.

Every value is a 4 by 4 tensor, so that any step can follow any other.
"""

import ast
import hashlib
import itertools
import random
import textwrap
from dataclasses import dataclass, field
from functools import cache

from op_calls import call_text, sample_shape

from ampfix.analysis.library import ops


@dataclass(frozen=True)
class Program:
    """`main.py` has `run(precision)`. The first of `precisions` is the one it was written for.

    A file imports only those before it.
    """

    files: dict[str, str]
    precisions: tuple[str, ...]
    is_library: bool = False
    """Whether `main.py` stands for a user of the package, whom ampfix cannot see."""
    draws: bool = False
    """Whether it draws random numbers, which differ from one dtype to another."""
    width: int = 0
    """The line length of its formatter, if it has one."""
    tools: dict[str, str] = field(default_factory=dict)
    """The files that configure its formatter or linter."""


@cache
def records(*starts):
    """The records whose names have one of these starts."""
    every = (ops.parse(*entry) for entry in ops.lines())
    return tuple(op for op in every if op.name.startswith(starts))


def makes_data(op):
    return op.rank == "shape" and not op.having(*ops.TENSORS) and op.dtype != "?"


def is_repeatable(op):
    """Whether its results are the same from one seeded run to the next."""
    is_unset = "empty" in op.name or op.short_name in ("new", "ndarray")
    return not is_unset and "Generator" not in op.name


def indented(lines, levels=1):
    return textwrap.indent("\n".join(lines), "    " * levels)


class Draft:
    """A program as it is written. `kind` is `application`, `float64` or `library`."""

    def __init__(self, seed, imports):
        self.random = random.Random(seed)
        self.imports = imports
        self.kind = self.choose(*["application"] * 6, "float64", *["library"] * 3)
        self.half = self.choose("float16", "bfloat16")
        self.home = "model" if self.kind == "library" else self.choose("model", "main")
        self.definitions = {"helpers": [], "model": [], "main": []}
        self.draws = False
        self._numbers = itertools.count(1)

    def choose(self, *options):
        return self.random.choice(options)

    def chance(self, share):
        return self.random.random() < share

    def record(self, candidates):
        """One of `candidates`. It is drawn by its name, so a new record changes few programs."""
        salt = self.random.randbytes(8)
        op = min(candidates, key=lambda op: hashlib.md5(salt + op.name.encode()).digest())
        self.draws |= "random" in op.traits or op.short_name == "elastic_transform"
        return op

    def name(self, stem):
        return f"{stem}{next(self._numbers)}"

    def define(self, text, module=None):
        self.definitions[module or self.home].append(textwrap.dedent(text).strip("\n"))

    def finish(self, run):
        """The program, given the statements of its `run`."""
        self.define(f"def run(precision):\n{indented(run)}", "main")
        self.define('if __name__ == "__main__":\n    print(run(sys.argv[1]))', "main")
        package = "library." * (self.kind == "library")
        files, imports = {"library/__init__.py": ""} if package else {}, self.imports
        for module, definitions in self.definitions.items():
            if definitions:
                head = f"import sys\n{imports}" if module == "main" else imports
                name = module if module == "main" else package + module
                files[f"{name.replace('.', '/')}.py"] = "\n\n\n".join([head, *definitions]) + "\n"
                names = ", ".join(node.name for node in _definitions(definitions))
                imports += f"\nfrom {name} import {names}"
        precisions = {
            "application": ("float32", "mixed"),
            "float64": ("float64",),
            "library": ("float32", "float64", "mixed"),
        }
        return Program(files, precisions[self.kind], self.kind == "library", self.draws)


def _definitions(texts):
    nodes = (node for text in texts for node in ast.parse(text).body)
    return [node for node in nodes if isinstance(node, ast.FunctionDef | ast.ClassDef)]


class Body:
    """The statements of one function. A subclass knows how a framework spells things."""

    def __init__(self, draft, *values, module=None):
        self.draft = draft
        self.module = module or draft.home
        self.values = list(values)
        self.lines = []

    @property
    def last(self):
        return self.values[-1]

    def assign(self, expression):
        """Add a value that later steps may use."""
        self.values.append(self.store(expression))
        return self.last

    def store(self, expression):
        """A name for `expression`, which may get there through a helper or a container."""
        draft = self.draft
        name, box = draft.name("v"), draft.name("box")
        if draft.chance(0.3):
            expression = self._outlined(expression)
        routes = (
            [f"{box} = {{'value': {expression}, 'count': 1}}", f"{name} = {box}['value']"],
            [f"{box} = []", f"{box}.append({expression})", f"{name} = {box}[0]"],
            [f"{box} = ({expression}, 1)", f"{name}, _ = {box}"],
            [f"{name} = [{expression} for _ in range(2)][-1]"],
            ["for _ in range(2):", f"    {name} = {expression}"],
        )
        self.lines += draft.choose(*routes) if draft.chance(0.2) else [f"{name} = {expression}"]
        return name

    def _outlined(self, expression):
        """A call of new code that computes `expression`."""
        draft = self.draft
        names = (node.id for node in ast.walk(ast.parse(expression)) if isinstance(node, ast.Name))
        free = [n for n in dict.fromkeys(names) if n in ("self", *self.values) or n[-1].isdigit()]
        if "self" in free or any(name.startswith(("helper", "Helper")) for name in free):
            return expression
        listed, module = ", ".join(free), draft.choose(self.module, "helpers")
        name = draft.name("helper")
        owner = name.title()
        definition, call = draft.choose(
            (f"def {name}({listed}):\n    return {expression}", f"{name}({listed})"),
            (f"def {name}({listed}):\n    return {expression}, 1", f"{name}({listed})[0]"),
            (
                f"def {name}():\n    return lambda {listed}: {expression}",
                f"{name}()({listed})",
            ),
            (
                f"class {owner}:\n    def __call__({', '.join(['self', *free])}):\n"
                f"        return {expression}",
                f"{owner}()({listed})",
            ),
            (
                f"class {owner}:\n    @staticmethod\n    def compute({listed}):\n"
                f"        return {expression}",
                f"{owner}.compute({', '.join(f'{n}={n}' for n in free)})",
            ),
        )
        draft.define(definition, module)
        return call

    def operand(self):
        """A second operand: an earlier value, or new data."""
        if self.draft.chance(0.4):
            return self.draft.choose(*self.values)
        data = self.data()
        return self.store(data) if self.draft.chance(0.5) else data

    def arithmetic(self):
        left, right = self.draft.random.sample([self.last, self.operand()], 2)
        self.assign(f"{left} {self.draft.choose(*'++**-/@')} {right}")

    def call(self, op, **how):
        """A call of `op` on the last value, with further operands where it needs them."""
        given, first = {}, [self.last]
        for parameter in op.having(*ops.TENSORS):
            if parameter.optional:
                continue
            shape = sample_shape(parameter)
            if parameter.role == "index":
                texts = [self.indices(shape)]
            elif parameter.role == "mask":
                texts = [self.shaped(f"({self.last} > 0.5)", shape)]
            else:
                count = 2 if parameter.listed or parameter.variadic else 1
                picked = [first.pop() if first else self.operand() for _ in range(count)]
                texts = [self.shaped(text, shape) for text in picked]
            listed = ", ".join(texts)
            given[parameter.name] = f"[{listed}]" if parameter.listed else listed
        return call_text(op, given=given, keywords=self.draft.chance(0.15), **how)

    def apply(self, op, **how):
        """Add the step that `op` makes. A result of another shape is averaged."""
        before, result = self.last, self.call(op, **how)
        if op.result_dtype("float32") in ("bool", "uint8", "int16", "int64"):
            result = self.as_float(result)
        shapes = {sample_shape(parameter) for parameter in op.having(*ops.TENSORS)}
        if op.rank not in ("same", "broadcast", "matmul") or shapes != {(4, 4)}:
            result = f"{before} * {self.mean(result)}"
        self.assign(result)


def is_step(op):
    """Whether `op` takes float tensors, and gives real numbers."""
    takes_floats = op.having(*ops.OPERANDS) and "float32" not in op.refuses
    return takes_floats and op.result_dtype("float32") not in ("", "complex") and is_repeatable(op)
