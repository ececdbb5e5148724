"""Which half dtypes each operator takes on the CPU and on CUDA, from the installed torch's tests.

torch ships its table of operators, `op_db`, as source. That is read and not imported, since the
import takes seconds and needs torch's test tools.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from .dispatch import torch

_ENTRY = re.compile(r"^    \w+Info\(\s*(?:name=)?['\"]([\w.]+)['\"]", re.MULTILINE)
_NESTED = r"[^()]*(?:\([^()]*(?:\([^()]*\)[^()]*)*\)[^()]*)*"
_SPELLINGS = {
    torch.float16: re.compile(r"[._]half\b|\bfloat16"),
    torch.bfloat16: re.compile("bfloat16"),
}


class Difference(NamedTuple):
    name: str
    """The function's name below `torch`, such as `nn.functional.avg_pool3d`."""

    cpu_only: set[Any]
    cuda_only: set[Any]


def _halves(entry: str, keyword: str) -> set[Any] | None:
    listed = re.search(rf"^[^#\n]*\b{keyword}=(\w+\({_NESTED}\))", entry, re.MULTILINE)
    return listed and {dtype for dtype, name in _SPELLINGS.items() if name.search(listed[1])}


def differences() -> Iterator[Difference]:
    folder = Path(torch.__file__).parent / "testing" / "_internal"
    for path in (folder / "common_methods_invocations.py", *folder.glob("opinfo/definitions/*.py")):
        _, *parts = _ENTRY.split(path.read_text(encoding="utf-8"))
        for name, entry in zip(parts[::2], parts[1::2]):
            if "dtypesIfCUDA" in entry:
                cpu, cuda = _halves(entry, "dtypes"), _halves(entry, "dtypesIfCUDA")
                if cpu is not None and cuda is not None and cpu != cuda:
                    yield Difference(name, cpu - cuda, cuda - cpu)
