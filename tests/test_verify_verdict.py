"""From runs to a verdict: the distances, the reasons to fail, and the rule that would mend."""

import math
from dataclasses import replace

import pytest

from ampfix.results import Evidence, Finding, Place
from ampfix.verify import symptoms
from ampfix.verify.comparison import distance, loss_deviation
from ampfix.verify.gain import Gain, StepTime
from ampfix.verify.positions import Site
from ampfix.verify.program import Program
from ampfix.verify.related_findings import find_related
from ampfix.verify.runs import Crash, NonFinite, OptimizerStep, Run, Step
from ampfix.verify.shadow_results import Distance, Gradients, Measurement, ShadowResults
from ampfix.verify.verifier import Limits, Reference, Verifier


def site(line):
    return Site(Place("train.py", line), "train.py", (line, 0, line, 1), line)


def trained(error=0.01, gradient=1, change=1, skipped=(), measurements=(), head=0.1, **layers):
    """A run whose every step has this error in one big layer, and `layers` beside it."""
    lengths = {name: Distance(*each) for name, each in {"big": (error, 1), **layers}.items()}
    sizes = {"big": gradient, "head": head * gradient}
    updates = tuple(
        OptimizerStep("SGD 1", 1, n, skipped=n in skipped, gradients=sizes, change=change)
        for n in range(1, 21)
    )
    steps = tuple(Step(1.0, update.skipped) for update in updates)
    shadowed = ShadowResults(tuple(measurements), (Gradients("SGD 1", 1, lengths),) * 6, 6)
    return Run("mixed", steps, updates=updates, shadows=shadowed, start_samples=((1.0,),))


def series(kind, errors, phase=1, own=None):
    return [
        Measurement(kind, "a", e, e if own is None else own, phase=phase, round=n)
        for n, e in enumerate(errors)
    ]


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
    assert distance([3, 4.5, -math.inf], [3, 4, -math.inf]) == pytest.approx(0.1)
    assert distance([3], [3, 4]) == math.inf


def drift(run, tolerance=0.05):
    return " ".join(symptom.text for symptom in symptoms.drift(run, trained(), tolerance))


def test_the_tolerance_bounds_the_losses():
    run = replace(trained(), deviation=0.02, compared_with="migrated")
    assert drift(run) == ""
    assert "are 2% from those of migrated" in drift(run, tolerance=0.01)


@pytest.mark.parametrize(
    ("run", "said"),
    [
        (trained(error=0.45), "gradients of optimizer SGD 1 are 45% off"),
        (trained(gradient=1e-5, skipped=[1]), "gradients of optimizer SGD 1 are 1e-05 times"),
        (trained(change=0.3), "updates of optimizer SGD 1 are 0.3 times"),
        (trained(gradient=0.6), "first gradients of optimizer SGD 1 are 0.6 times"),
        (trained(head=0), "gradients of layer head are 0.01 times"),
        (trained(small=(0.02, 0.02)), "gradient of layer small is 100% off"),
        (trained(measurements=series("layer", [0.5, 0.01, 0.3])), "layer a is 30% off"),
        (trained(measurements=series("choice", [0.01]) + series("choice", [1], 2)), "choices"),
        (trained(measurements=series("layer", [0.01] * 9) + series("layer", [1], 2)), "layer a"),
    ],
)
def test_what_is_off_fails(run, said):
    assert said in drift(run)


@pytest.mark.parametrize(
    "run",
    [
        pytest.param(
            trained(measurements=[Measurement("state", "a", 1, 1, step=21)]),
            id="rounded after training",
        ),
        pytest.param(trained(bias=(1e-4, 1e-9)), id="a gradient that is zero but for rounding"),
        pytest.param(trained(change=0.3, skipped=[1]), id="an update from another batch"),
        pytest.param(trained(measurements=series("layer", [0.01, 0.5, 0.01])), id="one odd call"),
        pytest.param(
            trained(error=0.3, measurements=series("layer", [0.1], own=0.005)), id="a deep network"
        ),
        pytest.param(
            trained(measurements=series("choice", [1], 0) + series("choice", [0.01], 2)),
            id="ties in an untrained model",
        ),
    ],
)
def test_what_is_no_fault_passes(run):
    assert drift(run) == ""


@pytest.mark.parametrize(
    ("shadowed", "said"),
    [
        (ShadowResults(), "no value that had been through half precision was compared"),
        (ShadowResults(tuple(series("layer", [0.01]))), "no training step was compared"),
    ],
)
def test_a_check_that_compared_nothing_has_not_passed(shadowed, said):
    run = replace(trained(), shadows=shadowed, half=("bfloat16",), trains=True)
    verifier = Verifier(Program("python", "train.py"), None, Limits(), "bfloat16")
    assert verifier.judge(run, Reference(trained(), trained(), None)).problems == (said,)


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
    baseline = Run("float32", non_finite=(mask,))
    assert baseline.without_faults_of(baseline).status == "ok"
    for entry in (other, replace(mask, is_minus_inf=False)):
        assert Run("mixed", non_finite=(entry,)).without_faults_of(baseline).status == "non-finite"
    harmed = Run("float32", non_finite=(mask, NonFinite("loss", None, None, 1)))
    assert baseline.without_faults_of(harmed).status == "non-finite"


def test_a_crash_is_excused_only_if_the_shortened_float32_run_shares_it():
    crash = Crash("ValueError", "too few points", (site(9),), is_after_cut=True)

    def status(ours, theirs):
        return Run("mixed", crash=ours).without_faults_of(Run("float32", crash=theirs)).status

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
    def speedup(baseline, mixed):
        times = (StepTime.of([99] * 3 + times * 5) for times in (baseline, mixed))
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
        return find_related(
            Run("", crash=crash, loaded=frozenset({"train.py", "data.py"})), findings
        )

    assert mend("got Double and Float", *unrelated, far, near) is near
    assert mend("got Double and Float", *unrelated) is None
    assert mend("No such file: x.npy", far, near) is None
