"""What a verdict is based on, and what it does not cover."""

from collections.abc import Iterator
from dataclasses import dataclass

from ampfix.results import Place
from ampfix.verify import comparison
from ampfix.verify.runs import HALF, Run

_RESULTS = ("loss", "result", "state", "choice", "integer")


@dataclass(frozen=True, slots=True)
class Coverage:
    steps_run: int = 0
    steps_compared: int = 0
    layers_in_half: int = 0
    layers_compared: int = 0
    """How many of the layers in half were compared."""

    lines_compared: int = 0
    results_compared: int = 0
    """The places where numbers leave the framework, are stored, or become integers."""

    first_loss_compared: bool = False
    """Whether it was compared with the float32 run's. That needs the same batch and seeds."""

    edits_not_run: tuple[Place, ...] = ()
    operators_left_out: tuple[str, ...] = ()
    models_left_out: tuple[str, ...] = ()
    ended_early: str | None = None
    scripts_left_out: tuple[str, ...] = ()

    @classmethod
    def of(cls, run: Run, reference: Run) -> "Coverage":
        shadows, compared = run.shadows, comparison.layer_errors(run)
        halves = [layer.name for layer in run.layers if set(layer.outputs) & set(HALF)]
        results = {r.series for r in shadows.measurements if r.kind in _RESULTS}
        return cls(
            len(run.steps),
            shadows.steps,
            len(halves),
            sum(name in compared for name in halves),
            len(shadows.lines),
            len(results),
            comparison.have_same_start(run, reference),
            run.edits_not_run,
            shadows.operators_left_out,
            shadows.models_left_out,
            shadows.ended_early,
            run.unprobed_scripts,
        )

    def sentences(self) -> Iterator[str]:
        parts = [f"{self.steps_compared} of {self.steps_run} steps"] * bool(self.steps_run)
        parts += [f"{self.layers_compared} of {self.layers_in_half} layers in half"]
        parts += [_count(self.lines_compared, "line"), _count(self.results_compared, "result")]
        yield f"Compared with float32 shadows: {', '.join(parts)}."
        if self.edits_not_run:
            yield f"Edits that were not seen to run: {', '.join(map(str, self.edits_not_run))}."
        if self.operators_left_out:
            operators = ", ".join(self.operators_left_out)
            yield f"Not compared, since they cannot run a second time in float32: {operators}."
        if self.models_left_out:
            yield f"Only the first calls of {', '.join(self.models_left_out)} were compared."
        if self.scripts_left_out:
            yield (
                f"The program starts a command that names {', '.join(self.scripts_left_out)}. What "
                "that runs has no edits, and was not compared."
            )
        if self.steps_run and not self.first_loss_compared:
            yield (
                "The first loss was not compared with the float32 run's, which had other random "
                "numbers or data."
            )
        if self.ended_early:
            yield f"The run with shadows has no graphs, and {self.ended_early.rstrip('.')}."


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"
