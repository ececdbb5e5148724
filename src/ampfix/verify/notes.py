"""The notes of a report: facts about the runs that do not affect the verdict."""

from collections.abc import Iterator
from pathlib import Path

from ampfix.verify import symptoms
from ampfix.verify.verifier import Reference, Verdict, Verifier
from ampfix.verify.wording import percent, what_went_wrong

_MOST_REFUSALS = 5


def run_notes(verifier: Verifier, verdict: Verdict, reference: Reference) -> Iterator[str]:
    """The notes that a reader should know, though they do not affect the verdict."""
    mixed, baseline, precision = verdict.run, reference.run, verifier.precision
    yield from _refusal_notes(verifier)
    yield from baseline.device.notes()
    if baseline.crash and baseline.crash.may_be_from_early_stop:
        yield (
            "The unedited program did not have this crash, so an edit may be its cause. If the "
            "program fails only because its training was cut short, raise --steps."
        )
    if reference.is_broken:
        return
    if dtypes := baseline.suppressed_half:
        yield (
            f"The program switches {' and '.join(dtypes)} on by itself. float32 is a "
            "further run of the migrated program, held in float32 and with no loss scaler."
        )
    if baseline.half:
        yield (
            f"The program could not be held wholly in float32, so {baseline.name} "
            "is partly in half."
        )
    if mixed.half and precision not in mixed.half:
        yield f"mixed computed in {mixed.half[0]}, the program's choice, not in {precision}."
    if mixed.probe_added_autocast:
        yield (
            "The program does not train, so for mixed, verify itself called each model under "
            "autocast and gave its result back in float32."
        )
    if verdict.ok and (error := symptoms.accumulated_error(mixed)) > symptoms.LAYER_LIMIT:
        yield (
            f"No layer is at fault, but rounding adds up to {percent(error)} in this model, "
            "so its losses and gradients may be as far off. Compare a full training too."
        )
    if mixed.skipped and verdict.ok:
        count = len(mixed.skipped)
        yield f"The loss scaler skipped {count} step{'s' * (count > 1)} in mixed, which is normal."
    if reference.unfiltered.crash:
        yield (
            f"With its training cut short, the program {what_went_wrong(reference.unfiltered)} It "
            "does so unedited and in float32 too, so that is not held against mixed precision. "
            "What follows was not run."
        )
    if mixed.was_stopped and mixed.status == "ok":
        yield "A training loop could not be cut short, so what follows it was not run."


def _refusal_notes(verifier: Verifier) -> Iterator[str]:
    printed = list(verifier.refused)[:_MOST_REFUSALS]
    failed = [
        f"{command} on {path}"
        for path, command in verifier.failed_commands.items()
        if not any(Path(path).name in line for line in printed)
    ][:_MOST_REFUSALS]
    if printed or failed:
        yield "A write that ampfix cannot redirect is refused; --allow-write DIR opens a folder."
    if printed:
        yield f"The program was refused: {'; '.join(printed)}"
    if failed:
        yield f"A command failed, perhaps because it may not write the file: {'; '.join(failed)}"
