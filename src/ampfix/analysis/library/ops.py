"""One record for each operation of NumPy, torch, TensorFlow and Keras.

A record is one line of a file in `records/`, under a heading that holds the start of its name:

    [torch]
    sum(input: x, dim: axis?, keepdim: keepdims?, *, dtype: dtype?) -> same reduce method ...

It gives the parameters, then the result's dtype and rank, then traits. A name that starts with a
dot is a method's, whose receiver is its first parameter. A layer has its constructor's sample
arguments first: `Linear(4,4)(input: x)`. `tests/test_ops.py` runs every record on its library.

A parameter is `name: role`, or `name=sample` if only the test needs it, or a bare name that holds
a position. `?` marks an optional one and `[role]` a list. A tensor's role may end in the rank or
shape of a sample, as in `x4` or `x[1,4]`. The roles:

    x         an operand: the operands' dtypes are promoted together
    floats    an operand that must be floating
    bound     an operand; a number there is converted to the dtype of the first
    like      an operand whose values are not read
    match     a tensor that must have the dtype of the first operand
    any       a tensor whose dtype has no say in the result
    fill      a number that is converted to the dtype of the first operand
    index, mask, axis, keepdims, shape, dtype

The result's dtype is `same` as the promoted operands', or is named, or is `?`. Exceptions follow
among the traits, as in `integer>float32`. `Op.result_rank` lists the ranks. The traits:

    cpu=, cuda=   autocast runs it in `half`, in `float32` or in the `widest` dtype, or `refuses`
                  it; `?` if fake tensors cannot run it
    refuses=      the dtypes for which it raises on a CPU; with no operand, when it is told them
    cuda_refuses= the half dtypes for which torch raises on CUDA, or `none`, if they are others;
                  `tests/cuda_checks.py` holds these against the stand-in for a GPU
    method        it is also a method of its first operand
    view          the result may share the first operand's memory
    selects       each value of the result is one of the operands', or padding
    pair          given an axis, it returns values and indices
    arrays        it makes arrays of Python numbers, which then promote as float64 or int64
    infers        with `dtype=None`, the data decide
    random        it draws numbers
    bounded       its results lie between -1 and 1
    weights       a layer whose input must have the dtype of its weights

`JUDGEMENTS` are traits that say what an operation is for, which no run can show.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

JUDGEMENTS = {
    "cast": "It is there to change the dtype.",
    "loss": "It compares a prediction with a target.",
    "product": "Mixed precision is there to speed it up.",
    "delicate": "Authors cast up to float32 for its sake.",
    "count": "Its integer results may be past 256, where bfloat16 starts to skip numbers.",
    "range": "It counts between operands, which are integers unless they show otherwise.",
    "periodic": "Its operand is an angle, whose rounding error is not relative to the result.",
    "squares": "It sums the squares of its operand, in the operand's dtype.",
    "exact": "Noise and masks go through it in half precision and lose nothing that matters.",
    "recurrent": "Autocast runs it in half through cuDNN or oneDNN, where the machine has them.",
}
PROMOTED = ("x", "floats", "bound", "like")
OPERANDS = (*PROMOTED, "match")
TENSORS = (*OPERANDS, "any", "index", "mask")
GROUPS = {"integer": ("bool", "uint8", "int16", "int64"), "half": ("float16", "bfloat16")}

_PARAMETER = re.compile(r"(\*?)(\w+)(?:=(.+)|: (\[?)([a-z]+)(\d|\[[\d,]+\])?\]?(\??))?")


class Parameter(NamedTuple):
    name: str
    position: int | None
    role: str = ""
    optional: bool = True
    listed: bool = False
    variadic: bool = False
    by_keyword: bool = True
    sample: str = ""
    """A tensor's rank or shape; for a parameter with no role, an argument."""


@dataclass(frozen=True, slots=True, eq=False)
class Op:
    name: str
    """Canonical, as `torch.nn.functional.relu`; `torch.Tensor.view` for a method alone."""
    parameters: tuple[Parameter, ...]
    dtype: str
    exceptions: Mapping[str, str]
    rank: str
    traits: frozenset[str]
    autocast: Mapping[str, str]
    refuses: frozenset[str]
    constructor: str | None = None
    cuda_refuses: frozenset[str] | None = None

    @property
    def library(self) -> str:
        return self.name.partition(".")[0]

    @property
    def short_name(self) -> str:
        return self.name.rpartition(".")[2]

    @property
    def is_lowered(self) -> bool:
        """Whether autocast runs it in half on some device."""
        return "half" in self.autocast.values()

    def refused_halves(self, device: str) -> frozenset[str]:
        own = self.cuda_refuses if device == "cuda" else None
        return (self.refuses if own is None else own).intersection(GROUPS["half"])

    def having(self, *roles: str) -> list[Parameter]:
        return [parameter for parameter in self.parameters if parameter.role in roles]

    def parameter(self, slot: int | str) -> Parameter | None:
        """The parameter that takes the argument at a position, or under a keyword."""
        for found in self.parameters:
            spreads = found.variadic and isinstance(slot, int) and slot >= (found.position or 0)
            if spreads or slot in (found.name, found.position):
                return found
        return None

    def result_dtype(self, operands: str) -> str:
        """The dtype for operands that promote to `operands`; `""` stands for unknown."""
        found = self.exceptions.get(operands, self.dtype)
        return operands if found == "same" else "" if found in ("?", "real") else found

    def result_rank(
        self, ranks: Sequence[int | None], axes: int | None, keepdims: bool, shape: int | None
    ) -> int | None:
        """From the ranks of the tensors, first operand first; the number of axes that are named;
        and the length of the shape."""
        first = ranks[0] if ranks else None
        known = [rank for rank in ranks if rank is not None]
        match self.rank:
            case "0" | "1" | "2":
                return int(self.rank)
            case "shape":
                return shape
            case "reduce" if axes == 0 and not keepdims:
                return 0
            case _ if first is None:
                return None
            case "reduce" | "reduce_one" | "drop" if keepdims:
                return first
            case "reduce" | "drop" if axes:
                return first - axes if first >= axes else None
            case "reduce_one" if axes is not None and first:
                return first - (axes or 1)
            case "same":
                return first
            case "+1" | "-1" if first + int(self.rank) >= 0:
                return first + int(self.rank)
            case "broadcast" if len(known) == len(ranks):
                return max(known)
            case "matmul" if first >= 2 and set(ranks) == {first}:
                return first
            case "masked" if first == 1 or set(ranks) == {first}:
                return 1
        return None


@cache
def _signature(listed: str) -> tuple[Parameter, ...]:
    """Many records have the same one."""
    return tuple(_parameters(listed))


def _parameters(listed: str) -> Iterator[Parameter]:
    texts = listed.split(", ") if listed else []
    position: int | None = 0
    for number, text in enumerate(texts):
        if text == "*":
            position = None
        elif text != "/":
            if not (found := _PARAMETER.fullmatch(text)):
                raise ValueError(f"cannot read the parameter `{text}`")
            star, name, sample, bracket, role, shape, mark = found.groups("")
            optional = bool(mark) or not (role or sample)
            by_keyword = not star and "/" not in texts[number:]
            flags = optional, bool(bracket), bool(star), by_keyword
            yield Parameter(name, position, role, *flags, sample or shape)
            position = None if star or position is None else position + 1


def _dtypes(listed: str) -> list[str]:
    return [name for word in listed.split(",") if word for name in GROUPS.get(word, (word,))]


@cache
def parse(home: str, line: str) -> Op:
    signature, _, result = line.partition(") -> ")
    name, _, rest = signature.partition("(")
    constructor, is_layer, listed = rest.rpartition(")(")
    dtype, rank, *words = result.split()
    settings = dict(word.split("=") for word in words if "=" in word)
    changes = (word.split(">") for word in words if ">" in word)
    on_cuda = settings.get("cuda_refuses")
    return Op(
        _full_name(home, name),
        _signature(listed),
        dtype,
        {old: new for olds, new in changes for old in _dtypes(olds)},
        rank,
        frozenset(word for word in words if word.isalpha()),
        {device: settings[device] for device in ("cpu", "cuda") if device in settings},
        frozenset(_dtypes(settings.get("refuses", ""))),
        constructor if is_layer else None,
        None if on_cuda is None else frozenset(_dtypes(on_cuda)) - {"none"},
    )


_ARRAY_CLASSES = {"torch": "torch.Tensor", "numpy": "numpy.ndarray"}


def _full_name(home: str, name: str) -> str:
    return _ARRAY_CLASSES[home] + name if name[0] == "." else f"{home}.{name}"


def lines() -> Iterator[tuple[str, str]]:
    """The text of every record, with its heading."""
    for path in sorted((Path(__file__).parent / "records").glob("*.txt")):
        home = ""
        for line in path.read_text("utf-8").splitlines():
            if line.startswith("["):
                home = line.strip("[]")
            elif line and not line.startswith("#"):
                yield home, line


@cache
def _index() -> dict[str, list[tuple[str, str]]]:
    index: dict[str, list[tuple[str, str]]] = {}
    for home, line in lines():
        name = line.partition("(")[0]
        is_method = " method" in line.partition("->")[2]
        for known_as in (name, f".{name}") if is_method else (name,):
            index.setdefault(_full_name(home, known_as), []).append((home, line))
    return index


@cache
def find(name: str, arguments: int | None = None) -> Op | None:
    """The record for a canonical name. Of several, the first that so many arguments satisfy."""
    found = [parse(*entry) for entry in _index().get(name, ())]
    needs = ((op, sum(not parameter.optional for parameter in op.parameters)) for op in found)
    fitting = (op for op, needed in needs if arguments is None or needed <= arguments)
    return next(fitting, found[0] if found else None)


def method(library: str, name: str, arguments: int | None = None) -> Op | None:
    """The record for a method of torch's tensors or NumPy's arrays."""
    return find(f"{_ARRAY_CLASSES[library]}.{name}", arguments)


@cache
def mentioning(word: str) -> dict[str, Op]:
    """The records whose text holds `word`, under each of their names. Others are not parsed."""
    entries = ((name, entry) for name, entries in _index().items() for entry in entries)
    return {name: parse(home, line) for name, (home, line) in entries if word in line}
