"""Finds the finding that most likely explains a failed run."""

import re
from collections.abc import Iterable

from ampfix.results import Finding
from ampfix.verify.runs import Run

FLOAT64_ERROR = r"(?i)double|float64"
FLOAT64_RULES = ("from-numpy", "dataset-float", "stray-float64")
"""The rules that cast float64 where it enters."""

_RULES_BY_ERROR = {
    FLOAT64_ERROR: (*FLOAT64_RULES, "cast-loss"),
    r"\b(Long|Int|Byte|long int|int64)\b": (*FLOAT64_RULES[:2], "cast-loss"),
    r"(?i)float16|\bhalf": (
        *("cast-loss", "layer-dtype", "pin-output", "autocast-cast", "float32-only-op"),
        *("pure-half", "kernel-dispatch", "stacked-amp"),
    ),
    r"(?i)same number of dimensions|scatter|indices": ("scatter-rank",),
    r"without overflow": ("mask-overflow",),
    r"unsupported ScalarType": ("half-to-numpy",),
    r"unsafe to autocast": ("bce-autocast",),
    r"Index put requires": ("index-put-dtype",),
    r"unscale FP16": ("pure-half",),
    r"scaled?_loss|unscaled_gradients|LossScaleOptimizer": ("loss-scale",),
    r"experimental|set_policy": ("policy-api",),
}
"""Patterns of error messages, each with the rules that fix or report its cause."""

_NON_FINITE_RULES = ("mask-overflow", "eps-underflow", "pin-output", "cast-loss", "pure-half")


def find_related(run: Run, findings: Iterable[Finding]) -> Finding | None:
    """The finding nearest to the fault, among those of a fitting rule in a file that ran."""
    if run.crash:
        text, trace = f"{run.crash.type}: {run.crash.message}", list(run.crash.trace)
        matched = (names for error, names in _RULES_BY_ERROR.items() if re.search(error, text))
        rules = [rule for names in matched for rule in names]
        # The line that constructs the innermost layer that raised is the best clue.
        trace += [layer.place for layer in run.layers if layer.place and not layer.outputs][:1]
    elif run.non_finite and run.half:
        rules, trace = list(_NON_FINITE_RULES), [e.place for e in run.non_finite[:1] if e.place]
    else:
        return None

    def closeness(finding: Finding) -> tuple[int, int]:
        places = [finding.place, *(evidence.place for evidence in finding.evidence)]
        lines = {(place.path, place.line) for place in places}
        depths = (n for n, place in enumerate(trace, 1) if (place.path, place.line) in lines)
        above = (
            place.line - finding.place.line
            for place in trace[-1:]
            if place.path == finding.place.path and place.line >= finding.place.line
        )
        return max(depths, default=0), -min(above, default=10**6)

    fitting = [f for f in findings if f.rule in rules and f.place.path in run.loaded]
    return max(fitting, key=closeness, default=None)
