"""What ampfix does depends on what code means, not on how it is laid out or what it is called.

Each test varies every golden input from a seed. AMPFIX_SEEDS=50 tries more of them.
"""

import ast
import os
from random import Random

import pytest
import variations
from golden_pairs import PAIRS, assert_compiles, each, faults
from variations import BOM, NOISE, is_plain, vary

SEEDS = range(int(os.environ.get("AMPFIX_SEEDS", "2")))
VARIABLE = [pair for pair in PAIRS if any(is_plain(*file) for file in pair.input.items())]


@pytest.fixture(params=SEEDS)
def random(request, pair):
    return Random(f"{pair.name} {request.param}")


def verdicts(result):
    return [(finding.place.path, finding.rule, finding.fix) for finding in result.findings]


def meaning(files):
    return vary(files, lambda _, data: ast.unparse(ast.parse(data)))


def migrate_variant(pair, variant):
    """The outputs for the pair's input and for `variant`, which must have the same findings."""
    plain, reference = pair.migrate(pair.input)
    output, result = pair.migrate(variant)
    assert faults(result) == []
    assert verdicts(result) == verdicts(reference)
    assert_compiles(output)
    if output != variant:
        assert pair.migrate(output)[0] == output, "a second run changed the files again"
    return plain, output


@each(VARIABLE)
def test_layout_changes_nothing(pair, random):
    variant = vary(pair.input, lambda _, data: variations.reformat(data, random))
    assert meaning(variant) == meaning(pair.input)
    plain, output = migrate_variant(pair, variant)
    assert meaning(output) == meaning(plain)


@each(VARIABLE)
def test_names_change_nothing(pair, random):
    files = pair.input
    names = {p: variations.new_names(p, files, random) for p in files if is_plain(p, files[p])}

    def restore(path, data):
        return variations.rename(data, {new: old for old, new in names[path].items()})

    variant = vary(files, lambda path, data: variations.rename(data, names[path]))
    assert meaning(vary(variant, restore)) == meaning(files)
    plain, output = migrate_variant(pair, variant)
    assert meaning(vary(output, restore)) == meaning(plain)


@each(VARIABLE)
def test_bytes_outside_edits_are_kept(pair, random):
    variant = vary(pair.input, lambda _, data: variations.add_noise(data, random))
    plain, output = migrate_variant(pair, variant)
    for path in (path for path, data in pair.input.items() if is_plain(path, data)):
        before, after = variant[path], output[path]
        assert variations.remove_noise(after) == plain[path]
        assert after.count(NOISE) == before.count(NOISE)
        assert after.startswith(BOM) == before.startswith(BOM)
        assert after.count(b"\r\n") == (after.count(b"\n") if b"\r\n" in before else 0)
