"""What `ampfix verify` prints for people."""

import shlex
from collections.abc import Iterator, Sequence

from ampfix.cli import terminal
from ampfix.escaping import printable
from ampfix.results import Finding
from ampfix.verify import comparison
from ampfix.verify.causes import Cause
from ampfix.verify.gain import Gain, StepTime
from ampfix.verify.runner import Verification
from ampfix.verify.runs import Layer, Run
from ampfix.verify.verifier import Verdict
from ampfix.verify.wording import agreement, first_non_finite, percent, what_went_wrong

_MOST_LAYERS = 24
_MOST_CAUSES = 3
_LAST_LINES = 8


def as_text(done: Verification, all_layers: bool) -> Iterator[str]:
    yield terminal.style(shlex.join([done.program.python, *done.program.command]), dim=True)
    # Runs that failed in the same way are reported once, under the last one's name.
    failed = [run for run in done.runs if run.status not in ("ok", "not-run")]
    failures = {what_went_wrong(run): run for run in failed}
    notes = [
        *done.notes,
        *([f"What the program wrote is in {done.output}."] if done.output else []),
    ]
    sections = [
        list(_summary(done.every_run)),
        list(layer_lines(done.runs, all_layers)),
        *(list(_failure_lines(run)) for run in failures.values()),
        list(cause_lines(done.verdict.causes)),
        list(gain_lines(done.verdict.gain)) if done.ok else [],
        list(coverage_lines(done.verdict)),
        [line for note in notes for line in terminal.wrap(note, hang="  ")],
        _verdict(done),
    ]
    for section in filter(None, sections):
        yield ""
        yield from section


def _table(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    """The lines of a table, without the columns that have only a heading."""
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
    rows = [(*heading, "GPU peak")]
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


def layer_lines(runs: Sequence[Run], all_layers: bool) -> Iterator[str]:
    by_name = [{layer.name: layer for layer in run.layers} for run in runs]
    # The run that got furthest gives the order.
    fullest = sorted(by_name, key=len, reverse=True)
    layers = {name: layer for named in fullest for name, layer in named.items()}
    errors = {name: percent(error) for name, error in comparison.layer_errors(runs[-1]).items()}
    rows = [
        (name, layer.kind, *(_dtypes(named.get(name)) for named in by_name))
        for name, layer in layers.items()
    ]
    shown = rows
    if len(rows) > _MOST_LAYERS and not all_layers:
        firsts = {row[1:]: row for row in reversed(rows)}
        shown = [row for row in rows if firsts[row[1:]] is row]
    if shown:
        heading = ("layer", "type", *(run.name for run in runs), "own error")
        yield from _table([heading, *((*row, errors.get(row[0], "")) for row in shown)])
    if hidden := len(rows) - len(shown):
        more = terminal.plural(hidden, "more layer")
        yield terminal.style(f"and {more} like these; --all-layers lists them", dim=True)


def _describe_finding(finding: Finding) -> str:
    if finding.applied:
        how = "fixes this, and the migration applies it"
    elif finding.fix:
        by_record = finding.rule in ("from-numpy", "dataset-float")
        how = "would fix this with --unsafe" + ", or with --record and --observed" * by_record
    else:
        how = "reports this, and leaves the fix to you"
    return f"{finding.rule} {how}. {finding.place}: {finding.message}"


def headed(heading: str, text: str, is_good: bool, hang: str = "  ") -> list[str]:
    """A wrapped paragraph that begins with a green or a red heading."""
    first, *rest = terminal.wrap(f"{heading} {text}", hang=hang)
    styled = terminal.style(heading, "green" if is_good else "red", bold=True)
    return [styled + first.removeprefix(heading), *rest]


def _failure_lines(run: Run) -> Iterator[str]:
    yield from headed(run.name, what_went_wrong(run), False, hang="    ")
    details = []
    if run.crash:
        callers = list(dict.fromkeys(reversed(run.crash.trace)))[1:4]
        details += [f"called from {place}" for place in callers]
    if run.non_finite and run.status != "non-finite":
        details.append(f"Before that it gave {first_non_finite(run)}.")
    if run.related_finding:
        details.append(_describe_finding(run.related_finding))
    for detail in details:
        yield from terminal.wrap(detail, "  ", "    ")
    # With no exception to show, the program's last output is the best clue.
    if run.timed_out or (run.crash and run.crash.type in ("SystemExit", "Signal")):
        for line in run.printed.strip().splitlines()[-_LAST_LINES:]:
            yield terminal.style(f"  | {line}", dim=True)


def cause_lines(causes: Sequence[Cause]) -> Iterator[str]:
    if causes:
        yield terminal.style("Where, most likely first", bold=True)
    # The places where an error was amplified come first, and are all shown.
    count = max([_MOST_CAUSES, *(n for n, cause in enumerate(causes, 1) if cause.amplification)])
    for cause in causes[:count]:
        yield from terminal.wrap(f"{cause.place}: {cause.message}", "  ", "    ")
        if cause.finding:
            yield from terminal.wrap(_describe_finding(cause.finding), "    ", "      ")


def coverage_lines(verdict: Verdict) -> Iterator[str]:
    for sentence in verdict.coverage.sentences() if verdict.run.half else ():
        yield from terminal.wrap(sentence, hang="  ")


def _size(count: int) -> str:
    return f"{count / 2**20:,.1f} MiB" if count >= 2**20 else f"{count / 2**10:,.1f} KiB"


def _time(time: StepTime) -> str:
    return f"{time.median * 1000:,.2f} ms (spread {time.spread * 1000:,.2f})"


def gain_lines(gain: Gain) -> Iterator[str]:
    return _table([("gain", "float32", "mixed", " "), *gain_rows(gain)])


def gain_rows(gain: Gain) -> list[tuple[str, str, str, str]]:
    rows = []
    if gain.half_share is not None:
        rows.append(("matmul and convolution in half", "", f"{gain.half_share:.0%}", ""))
    if gain.float32_bytes and gain.mixed_bytes:
        change = f"{gain.mixed_bytes / gain.float32_bytes - 1:+z.0%}"
        sizes = _size(gain.float32_bytes), _size(gain.mixed_bytes)
        rows.append(("kept for the backward pass", *sizes, change))
    if gain.float32_time and gain.mixed_time:
        claim = "no clear difference"
        if speedup := gain.speedup:
            claim = f"{speedup:.2f}x faster" if speedup > 1 else f"{1 / speedup:.2f}x slower"
        rows.append(("step time", _time(gain.float32_time), _time(gain.mixed_time), claim))
    return rows


def _verdict(done: Verification) -> list[str]:
    verbs = {"error": "crashed", "timeout": "timed out", "non-finite": "gave inf or NaN"}
    if done.ok:
        text = agreement(done.mixed, done.limits.tolerance)
    elif (done.reference or done.migrated).status != "ok":
        text = done.problems[0].partition(": ")[0]
    elif failed := [run for run in done.runs[1:] if run.status in verbs]:
        text = " and ".join(f"{run.name} {verbs[run.status]}" for run in failed)
    else:
        text = "; ".join(done.problems).rstrip(".")
    heading = "Passed:" if done.ok else "Failed:"
    return headed(heading, f"{text}. Judged by {done.mixed.device.rules}.", done.ok)
