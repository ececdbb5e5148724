"""Phrases that the problems, the causes and the report share."""

from ampfix.verify import comparison
from ampfix.verify.runs import Run


def percent(share: float) -> str:
    return f"{share * 100:.3g}%" if share < 9.99 else "over 999%"


def magnitude(value: float) -> str:
    return f"{value:,.0f}" if 100 <= value < 1e7 else f"{value:.3g}"


def what_went_wrong(run: Run) -> str:
    """For a run that crashed, timed out or gave inf or NaN: the phrase to follow its name."""
    if run.crash:
        at = f" at {run.crash.place}" if run.crash.place else ""
        return f"failed{at}: {run.crash.summary}"
    if run.timed_out:
        return f"timed out after {len(run.steps)} steps"
    return f"gave {first_non_finite(run)}"


def agreement(mixed: Run, tolerance: float | None = None) -> str:
    """A phrase that says how close a passing run is to float32."""
    parts = []
    if mixed.deviation is not None:
        allowed = "" if tolerance is None else f" (tolerance {percent(tolerance)})"
        parts.append(
            f"the {'losses' if mixed.steps else 'outputs'} stay within {percent(mixed.deviation)} "
            f"of float32's{allowed}"
        )
    if errors := [each.total for each in comparison.gradient_errors(mixed).values()]:
        parts.append(f"the gradients within {percent(max(errors))}")
    if layers := comparison.layer_errors(mixed, added_only=False).values():
        parts.append(f"each layer within {percent(max(layers))}")
    return f"in {' and '.join(mixed.half)} {', '.join(parts)}"


def first_non_finite(run: Run) -> str:
    first = run.non_finite[0]
    source = f"layer {first.name}" if first.name else f"the {first.what}"
    at = f" ({first.place})" if first.place else ""
    return f"inf or NaN, first in {source}{at}" + (f" at step {first.step}" if run.trains else "")
