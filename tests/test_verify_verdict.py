"""From runs to a verdict: the distances, the reasons to fail, and the rule that would mend."""

import math
from dataclasses import replace

import pytest

from ampfix.results import Evidence, Finding, Place
from ampfix.verify import symptoms
from ampfix.verify.comparison import deviation, loss_deviation, output_deviation
from ampfix.verify.gain import Gain, StepTime
from ampfix.verify.mending import mend_for
from ampfix.verify.positions import Site
from ampfix.verify.runs import Crash, Distance, NonFinite, Run, Step, Update
from ampfix.verify.symptoms import Noise


def site(line):
    return Site(Place("train.py", line), "train.py", (line, 0, line, 1), line)


def trained(gradient=(0.01, 1, 1), change=(0.1, 1, 1), count=20, skipped=(), **layers):
    """A run whose every step has these lengths in one big layer, and `layers` beside it."""
    gradients = {name: Distance(*lengths) for name, lengths in {"big": gradient, **layers}.items()}
    updates = [
        Update("SGD 1", 1, n, skipped=True)
        if n in skipped
        else Update("SGD 1", 1, n, gradients=gradients, changes={"big": Distance(*change)})
        for n in range(1, count + 1)
    ]
    return Run("mixed", steps=tuple(Step(1.0, u.skipped) for u in updates), updates=tuple(updates))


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


def drift(run, noise=None, tolerance=0.05):
    return " ".join(symptom.text for symptom in symptoms.drift(run, tolerance, noise or Noise()))


def test_the_tolerance_bounds_the_losses():
    run = replace(trained(), deviation=0.02, compared_with="migrated")
    assert drift(run) == ""
    assert "are 2% from those of migrated" in drift(run, tolerance=0.01)


def test_a_step_on_other_data_is_not_compared():
    wide, run = trained(count=2), replace(trained(count=2), steps=(Step(1.01), Step(9.0)))
    assert deviation(run, wide) == 8
    apart = (run.updates[0], replace(run.updates[1], other_batch=True))
    assert deviation(replace(run, updates=apart), wide) == pytest.approx(0.01)


@pytest.mark.parametrize(
    ("run", "said"),
    [
        (trained(gradient=(0.45, 1, 1)), "gradients of optimizer SGD 1 are 45% from"),
        (trained(gradient=(1, 1, 1e-5)), "gradients of optimizer SGD 1 are 1e-05 times"),
        (trained(change=(1, 1, 0.1)), "updates of optimizer SGD 1 are 0.1 times"),
        (trained(small=(0.02, 0.02, 0)), "gradient of layer small is 100% from"),
    ],
)
def test_gradients_and_updates_that_are_off_fail(run, said):
    assert said in drift(run)


def test_a_layer_whose_gradient_is_zero_but_for_rounding_passes():
    assert drift(trained(bias=(1e-4, 1e-9, 1e-4))) == ""


def test_an_error_passes_if_rounding_the_weights_does_as_much_to_float32():
    run, exact = trained(gradient=(0.3, 1, 1)), trained(gradient=(0, 1, 1)).updates[:3]

    def noise(error):
        control = trained(gradient=(error, 1, 1))
        return Noise.of(replace(control, updates=exact + control.updates[3:]), trained(), 3)

    assert noise(0.2).repeats
    assert drift(run, noise(0.2)) == ""
    assert drift(run, noise(0.01))
    assert not Noise.of(run, trained(), 3).repeats


@pytest.mark.parametrize(
    ("run", "said"),
    [
        (trained(skipped=range(12)), None),
        (trained(skipped=range(99)), "made no update"),
        (trained(skipped=range(3, 19)), "skipped 16 of the 20"),
        (replace(trained(), updates=()), "never here"),
    ],
)
def test_a_loss_scaler_may_skip_the_first_steps_only(run, said):
    found = [symptom.text for symptom in symptoms.missing_updates(run, trained())]
    assert said in found[0] if said else not found


def test_a_mask_is_excused_only_where_float32_has_it_too():
    mask, other = (NonFinite("layer", name, None, 1, True) for name in ("mask", "other"))
    wide = Run("float32", non_finite=(mask,))
    assert wide.excused_by(wide).status == "ok"
    for entry in (other, replace(mask, is_low=False)):
        assert Run("mixed", non_finite=(entry,)).excused_by(wide).status == "non-finite"
    harmed = Run("float32", non_finite=(mask, NonFinite("loss", None, None, 1)))
    assert wide.excused_by(harmed).status == "non-finite"


def test_a_crash_is_excused_only_if_the_shortened_float32_run_shares_it():
    crash = Crash("ValueError", "too few points", (site(9),), is_after_cut=True)

    def status(ours, theirs):
        return Run("mixed", crash=ours).excused_by(Run("float32", crash=theirs)).status

    assert status(crash, crash) == "ok"
    assert status(crash, replace(crash, is_after_cut=False)) == "error"
    assert status(replace(crash, sites=(site(8),)), crash) == "error"
    assert status(replace(crash, type="TypeError"), crash) == "error"
    assert status(replace(crash, message="another fault"), crash) == "error"
    for message, expected in [
        ("float division by zero", "ok"),
        ("expected m1 and m2 to have the same dtype", "error"),
        ("expected scalar type Long but found Float", "error"),
        ("`y` was expected to be a float tensor but is a double tensor", "error"),
    ]:
        assert status(*[replace(crash, message=message)] * 2) == expected


def test_a_speedup_is_claimed_only_beyond_the_spread():
    def speedup(wide, mixed):
        times = (StepTime.of([99] * 3 + times * 5) for times in (wide, mixed))
        return Gain(None, None, None, *times).speedup

    assert speedup([1.9, 2.1], [0.9, 1.1]) == 2
    assert speedup([1, 3], [0.9, 1.1]) is None


def test_the_mend_fits_the_symptom_and_lies_nearest_to_the_error():
    at = Place("train.py", 30)
    far = Finding("from-numpy", Place("train.py", 20), "", "safe")
    near = Finding("from-numpy", Place("data.py", 2), "", "unsafe", (Evidence(at, "reaches"),))
    unrelated = [Finding("scatter-rank", at, ""), replace(near, place=Place("unused.py", 1))]

    def mend(message, *findings):
        crash = Crash("RuntimeError", message, (site(30),))
        return mend_for(Run("", crash=crash, loaded=frozenset({"train.py", "data.py"})), findings)

    assert mend("got Double and Float", *unrelated, far, near) is near
    assert mend("got Double and Float", *unrelated) is None
    assert mend("No such file: x.npy", far, near) is None
