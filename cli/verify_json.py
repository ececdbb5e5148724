"""The report of `ampfix verify` as one JSON object."""

import json
import math
from dataclasses import asdict
from statistics import median
from typing import Any

from ampfix.results import Finding, Place
from ampfix.verify import comparison
from ampfix.verify.causes import Cause
from ampfix.verify.coverage import Coverage
from ampfix.verify.device import Device
from ampfix.verify.gain import Gain
from ampfix.verify.runner import Verification
from ampfix.verify.runs import OptimizerStep, Run


def as_json(done: Verification) -> str:
    report = {
        "version": 1,
        "ok": done.ok,
        "problems": done.problems,
        "causes": [cause_json(cause) for cause in done.verdict.causes],
        "notes": done.notes,
        "python": done.program.python,
        "steps": done.limits.steps,
        "enable": done.precision,
        "device": device_json(done.mixed.device),
        "tolerance": done.limits.tolerance,
        "coverage": coverage_json(done.verdict.coverage),
        "gain": gain_json(done.verdict.gain),
        "output_folder": done.output and str(done.output),
        "runs": [run_json(run, done.reference or done.migrated) for run in done.runs],
        "reference": run_json(done.reference) if done.reference else None,
    }
    return json.dumps(report, indent=2, allow_nan=False)


def _number(value: float | None) -> float | None:
    return value if value is not None and math.isfinite(value) else None


def place_json(place: Place | None) -> dict[str, Any]:
    cell = {"cell": place.cell} if place and place.cell else {}
    return {"path": place.path if place else None, "line": place.line if place else None} | cell


def _finding(finding: Finding | None) -> dict[str, Any] | None:
    if finding is None:
        return None
    facts = {"rule": finding.rule, "fix": finding.fix, "applied": finding.applied}
    return facts | {"message": finding.message} | place_json(finding.place)


def cause_json(cause: Cause) -> dict[str, Any]:
    return place_json(cause.place) | {
        "column": cause.place.column,
        "end_line": cause.site.last_line,
        "kind": cause.kind,
        "message": cause.message,
        "layer": cause.layer.name if cause.layer else None,
        "variable": cause.variable,
        "dtypes": cause.dtypes,
        "largest": _number(cause.largest),
        "error": _number(cause.error),
        "step": cause.step,
        "rounded": cause.rounded and place_json(cause.rounded.place),
        "finding": _finding(cause.finding),
    }


def device_json(device: Device) -> dict[str, Any]:
    return {"type": device.type, "stand_in": device.is_stand_in}


def coverage_json(coverage: Coverage) -> dict[str, Any]:
    return asdict(coverage) | {"edits_not_run": list(map(place_json, coverage.edits_not_run))}


def gain_json(gain: Gain) -> dict[str, Any]:
    times = {"float32": gain.float32_time, "mixed": gain.mixed_time}
    return {
        "half_share": gain.half_share,
        "activation_bytes": {"float32": gain.float32_bytes, "mixed": gain.mixed_bytes},
        "step_seconds": {name: asdict(time) if time else None for name, time in times.items()},
        "speedup": gain.speedup,
    }


def run_json(run: Run, baseline: Run | None = None) -> dict[str, Any]:
    crash, first = run.crash, next(iter(run.non_finite), None)
    errors, gradients = comparison.layer_errors(run), comparison.layer_gradient_errors(run)
    totals = {key: each.total for key, each in comparison.gradient_errors(run).items()}
    expected = comparison.by_optimizer(baseline.updates if baseline else ())

    def update_size(updates: list[OptimizerStep]) -> float | None:
        ratios = comparison.size_ratios(
            updates, expected.get(updates[0].key, ()), lambda u: u.change
        )
        return median(ratios) if ratios else None

    return {
        "name": run.name,
        "status": run.status,
        "losses": [_number(loss) for loss in run.losses],
        "skipped_steps": run.skipped,
        "deviation": _number(run.deviation),
        "compared_with": run.compared_with,
        "half": run.half,
        "error": crash
        and {"type": crash.type, "summary": crash.summary, "message": crash.message}
        | place_json(crash.place),
        "non_finite": first
        and {"in": first.what, "layer": first.name, "step": first.step} | place_json(first.place),
        "mend": _finding(run.related_finding),
        "step_seconds": median(run.step_times) if run.step_times else None,
        "peak_gpu_bytes": run.peak_memory,
        "optimizers": [
            {
                "name": updates[0].optimizer,
                "updates": sum(not update.skipped for update in updates),
                "gradient_error": _number(totals.get(key)),
                "update_size": update_size(updates),
            }
            for key, updates in comparison.by_optimizer(run.updates).items()
        ],
        "layers": [
            {"name": layer.name, "type": layer.kind, "inputs": layer.inputs}
            | {"outputs": layer.outputs, **place_json(layer.place)}
            | {"error": _number(errors.get(layer.name))}
            | {"gradient_error": _number(gradients.get(layer.name))}
            for layer in run.layers
        ],
        "output": None if run.status == "ok" else run.printed,
    }
