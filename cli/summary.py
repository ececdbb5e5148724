"""The lines that end every run: what was done, what is left, and what is not known."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ampfix.api import Run
from ampfix.cli import programs, terminal
from ampfix.cli.terminal import plural, style
from ampfix.results import Finding, Skipped

_LABEL = 15
_MAX_SKIPPED = 8
_MAX_PASSED_OVER = 3
_LIMITS_OF_READING = (
    "Reading cannot see the dtypes in data files, models that are built by name, the insides of "
    "installed libraries, or how large values grow: only a run of `ampfix verify` shows those"
)


@dataclass(frozen=True, slots=True)
class Tally:
    """A run's findings, by what became of them."""

    fixed: list[Finding]
    declined: list[Finding]
    unsafe: list[Finding]
    left: list[Finding]

    @classmethod
    def of(cls, run: Run) -> "Tally":
        findings, remaining = run.result.findings, run.result.remaining
        return cls(
            [finding for finding in findings if finding.applied],
            [finding for finding in remaining if finding.fix == "safe"],
            [finding for finding in remaining if finding.fix == "unsafe"],
            [finding for finding in remaining if finding.fix is None],
        )


def show(
    run: Run,
    steps: Sequence[str],
    *,
    written: bool = False,
    every_skip: bool = False,
    err: bool = False,
) -> None:
    """Print the summary. `written` says that the fixes were made; `steps` what to run next."""
    programs.show(run, err)
    tally = Tally.of(run)
    unsafe = sum(finding.fix == "unsafe" for finding in tally.fixed)
    files = {finding.place.path for finding in tally.fixed} if run.known else run.result.files
    where = f" in {plural(len(files), 'file')}" + f", {unsafe} unsafe" * bool(unsafe)
    rows = [
        ("Analysed", None, [plural(run.result.analysed, "file")]),
        ("Fixed" if written else "Can be fixed", "green", _count(tally.fixed, where) or ["0"]),
        ("Not accepted", "yellow", _count(tally.declined)),
        ("With --unsafe", "yellow", _count(tally.unsafe, " more")),
        ("Left for you", "red", _count(tally.left)),
        ("Not new", None, _count(run.known)),
        ("Skipped", "red", _skipped(run, every_skip or not terminal.is_terminal(err))),
        ("Passed over", None, _passed_over(run)),
    ]
    for label, colour, texts in rows:
        _row(label, colour, texts, err)
    terminal.echo(err=err)
    headline, reasons, colour = _verdict(run, written)
    text = "\n".join(terminal.wrap(f"{headline}{reasons}.", err=err))
    terminal.echo(style(headline, colour, bold=True) + text[len(headline) :], err=err)
    for number, step in enumerate(steps):
        terminal.echo(f"{'Then:' if number else 'Next:'} {style(step, 'cyan')}", err=err)


def _row(label: str, colour: str | None, texts: Sequence[str], err: bool) -> None:
    margin = " " * _LABEL
    lines = [line for text in texts for line in terminal.wrap(text, margin, f"{margin}  ", err)]
    if lines:
        lines[0] = style(label, colour, bold=True) + lines[0][len(label) :]
        terminal.echo("\n".join(lines), err=err)


def _by_rule(findings: Sequence[Finding]) -> str:
    counts = Counter(finding.rule for finding in findings)
    return ", ".join(f"{count}{terminal.TIE}{rule}" for rule, count in counts.most_common())


def _count(findings: Sequence[Finding], more: str = "") -> list[str]:
    return [f"{len(findings):,}{more} ({_by_rule(findings)})"] if findings else []


def _skipped(run: Run, in_full: bool) -> list[str]:
    reasons: dict[str, list[str]] = defaultdict(list)
    for entry in run.result.skipped:
        reasons[terminal.show_path(run.workspace.root, entry.path)].append(entry.reason)
    if in_full:
        return [f"{path}: {reason}" for path, found in reasons.items() for reason in found]
    lines = [
        f"{path}: {first}" + f", and {len(others)} more" * bool(others)
        for path, (first, *others) in reasons.items()
    ]
    if len(lines) > _MAX_SKIPPED:
        rest = len(lines) - _MAX_SKIPPED + 1
        lines[_MAX_SKIPPED - 1 :] = [f"and {rest:,} more files; `ampfix check` lists them all"]
    return lines


def _passed_over(run: Run) -> list[str]:
    by_reason: dict[str, list[Skipped]] = defaultdict(list)
    for entry in run.workspace.passed_over:
        by_reason[entry.reason].append(entry)
    lines = []
    for reason, entries in by_reason.items():
        shown = entries if len(entries) <= _MAX_PASSED_OVER else entries[:1]
        names = ", ".join(terminal.show_path(run.workspace.root, entry.path) for entry in shown)
        rest = len(entries) - len(shown)
        lines.append(names + f" and {rest:,} more" * bool(rest) + f" ({reason})")
    return lines


def _gaps(run: Run) -> Iterator[str]:
    """What was not read, or not in full."""
    if skipped := {entry.path for entry in run.result.skipped}:
        yield f"{_were(len(skipped), 'file')} not analysed in full"
    elif not run.result.analysed:
        yield "there was no Python file or notebook to analyse"
    if rules := run.unchecked_rules:
        yield f"{_were(len(rules), 'rule')} not run" + f" ({', '.join(rules)})" * (len(rules) < 4)
    if files := run.workspace.left_out:
        yield f"{_were(len(files), 'file')} excluded or outside the paths given"


def _were(count: int, noun: str) -> str:
    return f"{plural(count, noun)} {'was' if count == 1 else 'were'}"


def _verdict(run: Run, written: bool) -> tuple[str, str, str]:
    """A headline, the rest of its sentence, and its colour."""
    remaining = run.result.remaining
    pending = 0 if written else len(run.result.findings) - len(remaining)
    obstacles = list(_gaps(run))
    if remaining:
        verb = "would remain" if pending else "remains" if len(remaining) == 1 else "remain"
        obstacles.insert(0, f"{plural(len(remaining), 'finding')} {verb} ({_by_rule(remaining)})")
    if pending:
        obstacles.insert(0, f"{plural(pending, 'fix', 'fixes')} to make")
    if remaining or pending:
        return "Hazards found", f": {'; '.join(obstacles)}", "yellow"
    place = f" on the branch {run.branch.name}" if run.branch else ""
    headline = "No hazard is left" if run.result.findings else "No hazard was found"
    if run.known:
        headline = "No new hazard was found"
        obstacles.insert(0, f"{_were(len(run.known), 'finding')} there before")
    if obstacles:
        return headline, f"{place}, but {'; '.join(obstacles)}. {_LIMITS_OF_READING}", "yellow"
    return headline, f"{place}. {_LIMITS_OF_READING}", "green"
