"""How far runs are from each other, and whether they prove the migration."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import fmean

from ampfix.results import Finding
from ampfix.verify.runs import Run


def loss_deviation(losses: Sequence[float], baseline: Sequence[float]) -> float:
    """The largest relative difference at any step that both runs took.

    A difference is divided by the baseline's loss, or by its mean size where that is larger:
    a loss that nears or crosses zero would otherwise make rounding look like a fault.
    """
    floor = fmean(map(abs, baseline))
    pairs = zip(losses, baseline, strict=False)
    return max(_ratio(abs(loss - base), max(abs(base), floor)) for loss, base in pairs)


def output_deviation(
    outputs: Sequence[Sequence[float]], baseline: Sequence[Sequence[float]]
) -> float:
    """The distance between all the sampled outputs, relative to the baseline's size."""
    pairs = []
    for values, expected in zip(outputs, baseline, strict=False):
        if len(values) != len(expected):
            return math.inf
        pairs += [(a, b) for a, b in zip(values, expected, strict=True) if not a == b == -math.inf]
    return _ratio(math.hypot(*(a - b for a, b in pairs)), math.hypot(*(b for _, b in pairs)))


def _ratio(difference: float, size: float) -> float:
    if difference == 0:
        return 0.0
    return difference / size if size > 0 and math.isfinite(difference) else math.inf


def deviation(run: Run, baseline: Run) -> float | None:
    """None if the runs have nothing to compare."""
    if run.losses and baseline.losses:
        return loss_deviation(run.losses, baseline.losses)
    if run.outputs and baseline.outputs:
        return output_deviation(run.outputs, baseline.outputs)
    return None


def compared(run: Run, migrated: Run, reference: Run | None) -> Run:
    """`run` with its distance from the float32 run that took the same steps, or from `migrated`."""
    baseline = migrated
    usable = reference and reference.status == "ok" and reference.skipped == run.skipped
    if reference and usable and (migrated.half or migrated.skipped != run.skipped):
        baseline = reference
    distance = deviation(run, baseline)
    if distance is None or not all(map(math.isfinite, baseline.losses)):
        return run
    return replace(run, deviation=distance, compared_with=baseline.name)


def percent(share: float) -> str:
    return f"{share * 100:.3g}%" if share < 9.99 else "over 999%"


def what_went_wrong(run: Run) -> str:
    """For a run whose status is not `ok`: a phrase to follow its name."""
    if run.crash:
        at = f" at {run.crash.place}" if run.crash.place else ""
        return f"failed{at}: {run.crash.summary}"
    if run.timed_out:
        return f"timed out after {len(run.losses)} steps"
    return f"gave {first_non_finite(run)}"


def first_non_finite(run: Run) -> str:
    first = run.non_finite[0]
    source = f"layer {first.name}" if first.name else f"the {first.what}"
    at = f" ({first.place})" if first.place else ""
    return f"inf or NaN, first in {source}{at}" + (f" at step {first.step}" if run.trains else "")


def problems(
    migrated: Run, mixed: Run, tolerance: float, refusals: Sequence[Finding]
) -> Iterator[str]:
    """Why the migration is not proved. `refusals` says where mixed precision was not enabled."""
    failed = [run for run in (migrated, mixed) if run.status != "ok"]
    for run in failed:
        yield f"{run.name} {what_went_wrong(run)}"
    if failed:
        return
    if not (mixed.trains or mixed.layers):
        yield (
            "mixed precision never took effect: no torch or Keras model ran in the program's "
            "process or in its multiprocessing workers"
        )
    elif not mixed.half:
        reasons = [f"{finding.place}: {finding.message}" for finding in refusals]
        yield "mixed precision never took effect: " + (
            " ".join(reasons) or "no layer with weights computed in half precision"
        )
    elif mixed.skipped and not mixed.losses:
        yield "mixed never took a step: the loss scaler skipped each one until the program ended"
    elif mixed.deviation is None:
        yield "there is nothing to compare: no optimizer step or model output was seen in both runs"
    elif mixed.deviation > tolerance:
        yield (
            f"the {'losses' if mixed.losses else 'outputs'} of mixed are {percent(mixed.deviation)}"
            f" from those of {mixed.compared_with}; the tolerance is {percent(tolerance)}"
        )
