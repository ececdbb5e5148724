"""From runs to a verdict: the distances, the reasons to fail, and the rule that would mend."""

import math
from dataclasses import replace

import pytest

from ampfix.results import Evidence, Finding, Place
from ampfix.verify.comparison import compared, loss_deviation, output_deviation, problems
from ampfix.verify.mending import mend_for
from ampfix.verify.runs import Crash, NonFinite, Run

MIGRATED = Run("migrated", losses=(3.0, 1.0), trains=True)
MIXED = Run("mixed", losses=(3.06, 1.0), trains=True, half=("bfloat16",))


@pytest.mark.parametrize(
    ("losses", "baseline", "expected"),
    [
        ([3.3, 1], [3, 1], 0.1),
        ([3, 1.1], [3, 1], 0.05),
        ([1, 0.001, -1], [1, 0, -1], 0.0015),
        ([0], [0], 0),
        ([1], [0], math.inf),
        ([1, math.nan], [1, 1], math.inf),
    ],
)
def test_loss_deviation(losses, baseline, expected):
    assert loss_deviation(losses, baseline) == pytest.approx(expected)


def test_output_deviation_passes_over_masks_but_not_over_other_shapes():
    assert output_deviation([[3, 4.5, -math.inf]], [[3, 4, -math.inf]]) == pytest.approx(0.1)
    assert output_deviation([[3]], [[3, 4]]) == math.inf


def reasons(mixed, tolerance=0.05, refusals=(), migrated=MIGRATED):
    return " ".join(problems(migrated, compared(mixed, migrated, None), tolerance, refusals))


def test_the_tolerance_decides():
    assert reasons(MIXED) == ""
    assert "are 2% from those of migrated" in reasons(MIXED, tolerance=0.01)


def test_mixed_precision_that_never_took_effect_fails_with_the_refusal():
    refusal = Finding("enable-amp", Place("a.py", 3), "It uses a closure.")
    said = reasons(replace(MIXED, half=()), refusals=[refusal])
    assert said == "mixed precision never took effect: a.py:3: It uses a closure."


def test_runs_with_nothing_to_compare_fail():
    assert "nothing to compare" in reasons(replace(MIXED, losses=()))
    assert "skipped each one" in reasons(replace(MIXED, losses=(), skipped=(1, 2)))


def test_a_migrated_run_that_fails_is_not_saved_by_the_mixed_one():
    assert "migrated timed out" in reasons(MIXED, migrated=replace(MIGRATED, timed_out=True))


def test_a_run_is_compared_with_the_float32_run_that_skipped_the_same_steps():
    mixed, reference = replace(MIXED, skipped=(1,)), replace(MIXED, name="float32", skipped=(1,))
    assert compared(mixed, MIGRATED, reference).compared_with == "float32"
    assert compared(MIGRATED, MIGRATED, reference).compared_with == "migrated"
    assert compared(mixed, MIGRATED, replace(reference, timed_out=True)).compared_with == "migrated"


def test_a_mask_is_excused_only_where_float32_has_it_too():
    mask, other = (NonFinite("layer", name, None, 1, True) for name in ("mask", "other"))
    masks = replace(MIGRATED, non_finite=(mask,)).masks
    assert replace(MIXED, non_finite=(mask,)).without(masks).status == "ok"
    for entry in (other, replace(mask, is_low=False)):
        assert replace(MIXED, non_finite=(entry,)).without(masks).status == "non-finite"
    assert not replace(MIXED, non_finite=(mask,)).masks


def test_the_mend_fits_the_symptom_and_lies_nearest_to_the_error():
    at = Place("train.py", 30)
    far = Finding("from-numpy", Place("train.py", 20), "", "safe")
    near = Finding("from-numpy", Place("data.py", 2), "", "unsafe", (Evidence(at, "reaches"),))
    unrelated = [Finding("scatter-rank", at, ""), replace(near, place=Place("unused.py", 1))]

    def mend(message, *findings):
        crash = Crash("RuntimeError", message, (at,))
        return mend_for(Run("", crash=crash, loaded=frozenset({"train.py", "data.py"})), findings)

    assert mend("got Double and Float", *unrelated, far, near) is near
    assert mend("got Double and Float", *unrelated) is None
    assert mend("No such file: x.npy", far, near) is None
