"""Every operation record, run on its library. A failure prints the line that the library shows."""

import multiprocessing
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace

import pytest
from op_trials import fault, record_text

from ampfix.analysis.library import ops
from ampfix.analysis.library.names import canonical


@pytest.fixture(scope="module")
def libraries():
    """One process that imports them all, and keeps them out of this one."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        yield pool


@pytest.mark.frameworks
def test_the_libraries_agree_with_every_record(libraries):
    faults = libraries.map(fault, *zip(*ops.lines(), strict=True), chunksize=100)
    wrong = "\n\n".join(filter(None, faults))
    assert not wrong, wrong


@pytest.mark.frameworks
@pytest.mark.parametrize(
    ("name", "mistake"),
    [
        ("numpy.std", {"exceptions": {}}),
        ("numpy.dot", {"traits": frozenset({"method"})}),
        ("numpy.ravel", {"traits": frozenset({"method", "selects"})}),
        ("torch.argmax", {"rank": "same"}),
        ("torch.softmax", {"autocast": {}}),
        ("torch.linalg.inv", {"refuses": frozenset()}),
        ("torch.mm", {"parameters": ops.find("torch.add").parameters}),
        ("torch.mm", {"name": "torch.outer"}),
    ],
)
def test_a_wrong_record_fails(libraries, name, mistake):
    line = record_text(replace(ops.find(name), **mistake))
    assert libraries.submit(fault, name.rpartition(".")[0], line).result()


def test_records_go_by_the_names_that_the_analysis_uses():
    names = [ops.parse(home, line).name for home, line in ops.lines()]
    assert [name for name in names if canonical(name) != name] == []


def test_overloads_are_told_apart_by_their_arguments():
    counts = Counter(ops.parse(home, line).name for home, line in ops.lines())
    for name in (name for name, count in counts.items() if count > 1):
        assert len({ops.find(name, arguments) for arguments in range(6)}) == counts[name], name
