"""The pull request's text, for a reviewer who does not know mixed precision."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from hashlib import sha256

from ampfix.bot.job import Proof
from ampfix.bot.markdown import code, link, prose, quote_path
from ampfix.bot.marker import Marker
from ampfix.results import ChangeSet, Finding, Place, Result
from ampfix.settings import Settings
from ampfix.sources.workspace import Workspace

TITLE = "Make the code ready for mixed precision"
MAX_BYTES = 60_000
"""GitHub's limit, 65,536 characters, is the lowest of the three."""

_BACKGROUND = (
    "Mixed precision trains a model faster and in less memory by doing most arithmetic in 16 bits "
    "(float16 or bfloat16) and keeping 32 bits (float32) where accuracy matters. Code that assumes "
    "one number type throughout can then crash, or lose accuracy without a warning."
)
_FOOTER = (
    "ampfix rebuilds this branch and this text when the base moves, and stops once someone else "
    "adds or amends a commit. Close this without merging and these changes will not be offered "
    "again. To refuse just one, put `# ampfix: ignore[RULE]` on its line in the base branch."
)
_METHOD = (
    "The program ran with its training cut short: in float32, and with these edits in mixed "
    "precision. There each value had a shadow, which is the same value computed in float32. This "
    "shows that the steps which ran agree, not how a whole training ends."
)
_MAX_EVIDENCE = 4
_TASK = re.compile(r"^- \[([ xX])\] (.*?)\r?$", re.MULTILINE)
_POSITION = re.compile(r"\]\([^()\s]*\)|:\d+")


@dataclass(frozen=True, slots=True)
class Description:
    result: Result
    workspace: Workspace
    settings: Settings
    file_url: Callable[[str], str] | None
    """From a percent-encoded path to its page at the base commit, if there is a forge."""

    declined: frozenset[Finding] = frozenset()
    proof: Proof | None = None

    def body(self, marker: Marker) -> str:
        """The fullest text that fits, and the marker with that text's digest."""
        room = MAX_BYTES - len(str(marker)) - 100
        for text in self._texts_longest_first():
            if len(text.encode()) <= room:
                break
        else:
            text = text.encode()[:room].rpartition(b"\n")[0].decode()
        digest = sha256(text.encode()).hexdigest()[:16]
        return f"{text}\n\n{replace(marker, text=digest)}\n"

    def _texts_longest_first(self) -> Iterator[str]:
        rows = 400
        yield self._text(rows, evidence=True)
        while rows:
            rows = rows * 2 // 3
            yield self._text(rows, evidence=True)
            if rows < 10:
                yield self._text(rows, evidence=False)

    def _text(self, rows: int, *, evidence: bool) -> str:
        """No list has more than `rows` entries."""
        result = self.result
        blocks = [self._summary(), _BACKGROUND, *(_proof(self.proof, rows) if self.proof else ())]
        blocks += ["## Do float32 results change?", self._float32(), "## What changed"]
        for change_set in result.change_sets:
            blocks += [f"### {code(change_set.rule)}: {prose(change_set.summary)}"]
            blocks += _why(change_set)
            blocks.append(self._findings(change_set.findings, "- ", rows, evidence))
        if left := [finding for finding in result.remaining if finding not in self.declined]:
            blocks += [
                "## Left for a person",
                "These hazards are not fixed here. Look at each before using mixed precision.",
                self._findings(left, "- [ ] ", rows, evidence),
            ]
        if self.declined:
            blocks += [
                "## Declined earlier",
                f"Left out: {_count(len(self.declined), 'change')} from a pull request that was "
                "closed without merging. `ampfix pr --recreate` offers them again.",
            ]
        return "\n\n".join([*blocks, "## Skipped", *self._skipped(rows), "---", _FOOTER])

    def _skipped(self, rows: int) -> list[str]:
        blocks = []
        for intro, entries in (
            (
                "These were not analysed in full, so they may still hold hazards.",
                self.result.skipped,
            ),
            ("These were left out on purpose.", self.workspace.passed_over),
        ):
            if entries:
                lines = [f"- {code(entry.path)}: {prose(entry.reason)}" for entry in entries[:rows]]
                blocks += [intro, _list(lines, len(entries))]
        if self.proof:
            blocks.append("Files that this command does not load were not edited or reported on.")
        if excluded := len(self.workspace.left_out):
            blocks.append(f"The `exclude` setting leaves out {_count(excluded, 'file')}.")
        if selected := self.settings.select:
            blocks.append(f"Only these rules were selected: {', '.join(map(code, selected))}.")
        if ignored := self.settings.ignore:
            blocks.append(f"These rules were switched off: {', '.join(map(code, ignored))}.")
        return blocks or [f"Nothing. ampfix read {_count(self.result.analysed, 'file')}."]

    def _applied(self) -> list[Finding]:
        return [
            finding for change_set in self.result.change_sets for finding in change_set.findings
        ]

    def _summary(self) -> str:
        enable = self.settings.enable
        switched = enable and any(c.rule == "enable-amp" for c in self.result.change_sets)
        effect = (
            f"It also **switches mixed precision on** ({enable})."
            if switched
            else "It adds no switch to turn mixed precision on."
        )
        method = "made the changes by reading the code, and did not run it"
        if self.proof:
            method = f"ran {code(self.proof.command)} with exactly these changes, and it passed"
        return (
            f"This pull request makes {_count(len(self._applied()), 'change')} in "
            f"{_count(len(self.result.files), 'file')} so that the code works with mixed "
            f"precision, with one commit for each rule. {effect} ampfix {method}."
        )

    def _float32(self) -> str:
        applied = self._applied()
        changing = [finding for finding in applied if finding.changes_float32]
        unsafe = sum(finding.fix == "unsafe" for finding in applied)
        if changing:
            rules = ", ".join(map(code, dict.fromkeys(finding.rule for finding in changing)))
            answer = (
                f"**Yes**, in {_count(len(changing), 'place')} (under {rules}), marked below. "
                "There, the difference is the point of the fix."
            )
        elif unsafe:
            answer = "**Probably not.**"
        else:
            answer = "**No.** A run that works in float32 today computes the same numbers."
        if unsafe:
            answer += (
                f" Check the {_count(unsafe, 'change')} marked unsafe: the code does not show "
                "every fact that such a change relies on."
            )
        return answer

    def _findings(self, findings: Sequence[Finding], bullet: str, rows: int, evidence: bool) -> str:
        entries = []
        for finding in findings[:rows]:
            rule = "" if finding.applied else f" ({code(finding.rule)})"
            words = f"{prose(finding.message)}{_remarks(finding)}"
            lines = [f"{bullet}{self._link(finding.place)}{rule}: {words}"]
            for item in finding.evidence[: _MAX_EVIDENCE if evidence else 0]:
                lines.append(f"  - {self._link(item.place)}: {prose(item.note, 300)}")
            entries.append("\n".join(lines))
        return _list(entries, len(findings))

    def _link(self, place: Place) -> str:
        """A line of a notebook's cell has no anchor."""
        if self.file_url is None:
            return code(str(place))
        anchor = f"#L{place.line}" if place.cell is None else ""
        return link(code(str(place)), self.file_url(quote_path(place.path)) + anchor)


def withdrawn(base: str) -> str:
    return (
        "ampfix closed this pull request because it has no fixes left to offer for the base "
        f"branch. It will open a new one if that changes.\n\n{Marker(base)}\n"
    )


def duplicate(base: str) -> str:
    return f"Another ampfix run opened the same pull request first.\n\n{Marker(base)}\n"


def keep_ticks(old: str, new: str) -> str:
    """`new`, with the boxes ticked that people ticked in `old`, even if their lines have moved."""
    boxes: dict[str, list[str]] = {}
    for tick, task in _TASK.findall(old):
        boxes.setdefault(_POSITION.sub("", task), []).append(tick)

    def carry(match: re.Match[str]) -> str:
        ticks = boxes.get(_POSITION.sub("", match[2]))
        return f"- [{ticks.pop(0) if ticks else ' '}] {match[2]}"

    return _TASK.sub(carry, new)


def _proof(proof: Proof, rows: int) -> Iterator[str]:
    yield from ("## What the runs showed", _METHOD)
    facts = {
        "Verdict": [proof.verdict],
        "Device": [proof.device],
        "Coverage": proof.coverage,
        "Notes": proof.notes[:rows],
    }
    yield "\n".join(
        f"- **{name}:** {' '.join(map(prose, sentences))}"
        for name, sentences in facts.items()
        if sentences
    )
    if proof.gain:
        table = [("Gain", "float32", "Mixed", "Change"), ("---",) * 4, *proof.gain]
        yield "\n".join(f"| {' | '.join(row)} |" for row in table)
    else:
        yield "The runs measured no gain in work, memory or time."


def _why(change_set: ChangeSet) -> list[str]:
    return [prose(paragraph, 1500) for paragraph in change_set.why.split("\n\n") if paragraph]


def _remarks(finding: Finding) -> str:
    if not finding.applied:
        return " *`--unsafe` has a likely fix.*" if finding.fix == "unsafe" else ""
    unsafe = " **Unsafe.**" if finding.fix == "unsafe" else ""
    return unsafe + (" **Changes float32 results.**" if finding.changes_float32 else "")


def _list(entries: list[str], total: int) -> str:
    if total > len(entries):
        entries = [*entries, f"- … and {total - len(entries):,} more: `ampfix check` lists them."]
    return "\n".join(entries)


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
