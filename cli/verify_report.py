"""What `ampfix verify` prints: a report for people, or one JSON object."""

import json
import math
import shlex
from collections.abc import Iterator, Sequence
from typing import Any

from ampfix.cli import terminal
from ampfix.escaping import printable
from ampfix.results import Finding, Place
from ampfix.verify.comparison import first_non_finite, percent, what_went_wrong
from ampfix.verify.runner import Verification
from ampfix.verify.runs import Layer, Run

_MOST_LAYERS = 24
_LAST_LINES = 8


def as_json(done: Verification) -> str:
    report = {
        "version": 1,
        "ok": done.ok,
        "problems": done.problems,
        "notes": done.notes,
        "python": done.program.python,
        "steps": done.limits.steps,
        "enable": done.precision,
        "tolerance": done.limits.tolerance,
        "runs": [_run(run) for run in done.runs],
        "reference": _run(done.reference) if done.reference else None,
    }
    return json.dumps(report, indent=2, allow_nan=False)


def _number(value: float | None) -> float | None:
    return value if value is not None and math.isfinite(value) else None


def _place(place: Place | None) -> dict[str, Any]:
    return {"path": place.path if place else None, "line": place.line if place else None}


def _run(run: Run) -> dict[str, Any]:
    crash, mend, first = run.crash, run.mend, next(iter(run.non_finite), None)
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
        | _place(crash.place),
        "non_finite": first
        and {"in": first.what, "layer": first.name, "step": first.step} | _place(first.place),
        "mend": mend
        and {"rule": mend.rule, "fix": mend.fix, "applied": mend.applied, "message": mend.message}
        | _place(mend.place),
        "step_seconds": run.step_seconds,
        "peak_gpu_bytes": run.peak_memory,
        "layers": [
            {"name": layer.name, "type": layer.kind, "inputs": layer.inputs}
            | {"outputs": layer.outputs, **_place(layer.place)}
            for layer in run.layers
        ],
        "output": None if run.status == "ok" else run.printed,
    }


def as_text(done: Verification, all_layers: bool) -> Iterator[str]:
    program = done.program
    command = [program.python, *["-m"] * program.is_module, program.target, *program.arguments]
    yield terminal.style(shlex.join(command), dim=True)
    sections = [
        list(_summary(done.every_run)),
        list(_layers(done.runs, all_layers)),
        *(list(_trouble(run)) for run in done.runs if run.status != "ok"),
        [line for note in done.notes for line in terminal.wrap(note, hang="  ")],
        list(_verdict(done)),
    ]
    for section in filter(None, sections):
        yield ""
        yield from section


def _table(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    """Columns that are empty below their heading are left out."""
    columns = [list(map(printable, column)) for column in zip(*rows, strict=True)]
    columns = [column for column in columns if any(column[1:])]
    padded = [[cell.ljust(max(map(len, column))) for cell in column] for column in columns]
    for number, cells in enumerate(zip(*padded, strict=True)):
        line = "  ".join(cells).rstrip()
        yield line if number else terminal.style(line, bold=True)


def _summary(runs: Sequence[Run]) -> Iterator[str]:
    trains = any(run.trains for run in runs)
    baselines = {run.compared_with for run in runs if run.compared_with}
    unit = "step" if trains else "call"
    heading = ("run", "status", "precision", f"{unit}s", "first loss", "last loss", "deviation")
    rows = [(*heading, f"{unit} time", "GPU peak")]
    for run in runs:
        deviation = ""
        if run.deviation is not None and run.compared_with != run.name:
            is_clear = len(baselines) == 1 and len(runs) == 3
            deviation = percent(run.deviation) + ("" if is_clear else f" from {run.compared_with}")
        rows.append(
            (
                run.name,
                run.status,
                _precision(run),
                str(len(run.losses if trains else run.outputs)),
                f"{run.losses[0]:.5g}" if run.losses else "",
                f"{run.losses[-1]:.5g}" if run.losses else "",
                deviation,
                "" if run.step_seconds is None else f"{run.step_seconds * 1000:,.1f} ms",
                "" if run.peak_memory is None else f"{run.peak_memory / 2**20:,.0f} MiB",
            )
        )
    return _table(rows)


def _precision(run: Run) -> str:
    seen = {dtype for layer in run.layers for dtype in layer.outputs}
    return ", ".join(run.half or sorted(seen & {"float32", "float64"}))


def _dtypes(layer: Layer | None) -> str:
    if layer is None:
        return ""
    return f"{','.join(layer.inputs) or '-'} -> {','.join(layer.outputs) or '-'}"


def _layers(runs: Sequence[Run], all_layers: bool) -> Iterator[str]:
    by_name = [{layer.name: layer for layer in run.layers} for run in runs]
    # The run that got furthest gives the order.
    fullest = sorted(by_name, key=len, reverse=True)
    layers = {name: layer for named in fullest for name, layer in named.items()}
    rows = [
        (name, layer.kind, *(_dtypes(named.get(name)) for named in by_name))
        for name, layer in layers.items()
    ]
    shown = rows
    if len(rows) > _MOST_LAYERS and not all_layers:
        firsts = {row[1:]: row for row in reversed(rows)}
        shown = [row for row in rows if firsts[row[1:]] is row]
    if shown:
        yield from _table([("layer", "type", *(run.name for run in runs)), *shown])
    if hidden := len(rows) - len(shown):
        more = terminal.plural(hidden, "more layer")
        yield terminal.style(f"and {more} like these; --all-layers lists them", dim=True)


def _mend(finding: Finding) -> str:
    if finding.applied:
        how = "mends this, and the migration applies it"
    elif finding.fix:
        by_record = finding.rule in ("from-numpy", "dataset-float")
        how = "would mend this with --unsafe" + ", or with --record and --observed" * by_record
    else:
        how = "reports this, and leaves the cure to you"
    return f"{finding.rule} {how}. {finding.place}: {finding.message}"


def _trouble(run: Run) -> Iterator[str]:
    first, *rest = terminal.wrap(f"{run.name} {what_went_wrong(run)}", hang="    ")
    yield terminal.style(run.name, "red", bold=True) + first.removeprefix(run.name)
    yield from rest
    details = []
    if run.crash:
        callers = list(dict.fromkeys(reversed(run.crash.trace)))[1:4]
        details += [f"called from {place}" for place in callers]
    if run.non_finite and run.status != "non-finite":
        details.append(f"Before that it gave {first_non_finite(run)}.")
    if run.mend:
        details.append(_mend(run.mend))
    for detail in details:
        yield from terminal.wrap(detail, "  ", "    ")
    # Where there is no exception to show, what it printed last is the best clue.
    if run.timed_out or (run.crash and run.crash.type in ("SystemExit", "Signal")):
        for line in run.printed.strip().splitlines()[-_LAST_LINES:]:
            yield terminal.style(f"  | {line}", dim=True)


def _verdict(done: Verification) -> Iterator[str]:
    mixed = done.mixed
    if done.ok:
        what = "losses" if mixed.losses else "outputs"
        text = (
            f"Passed: in {' and '.join(mixed.half)} the {what} stay within "
            f"{percent(mixed.deviation or 0)} of the {mixed.compared_with} run's "
            f"(tolerance {percent(done.limits.tolerance)})."
        )
    elif failed := [run for run in done.runs[1:] if run.status != "ok"]:
        verbs = {"error": "crashed", "timeout": "timed out", "non-finite": "gave inf or NaN"}
        text = f"Failed: {' and '.join(f'{run.name} {verbs[run.status]}' for run in failed)}."
    else:
        text = f"Failed: {'; '.join(done.problems).rstrip('.')}."
    word = text.partition(" ")[0]
    first, *rest = terminal.wrap(text, hang="  ")
    colour = "green" if done.ok else "red"
    yield terminal.style(word, colour, bold=True) + first.removeprefix(word)
    yield from rest
