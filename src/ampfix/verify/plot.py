"""Draws the loss curves and the error by layer. Matplotlib comes with the `plot` extra."""

import importlib.util
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ampfix.errors import AmpfixError
from ampfix.verify import comparison, symptoms
from ampfix.verify.runs import Run

_MOST_LAYERS = 40
_STYLES: dict[str, dict[str, Any]] = {
    "original": {"color": "#bbbbbb", "linewidth": 5},
    "migrated": {"color": "#0072b2"},
    "mixed": {"color": "#d55e00", "linestyle": "--", "marker": "."},
    "float32": {"color": "#009e73", "linestyle": ":"},
}


def check(file: Path) -> None:
    """Raise before the runs start if `file` cannot be drawn."""
    if importlib.util.find_spec("matplotlib") is None:
        raise AmpfixError("--plot needs Matplotlib: pip install 'ampfix[plot]'")
    if file.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise AmpfixError(f"cannot draw {file}: its name must end in .png, .svg or .pdf")


def draw(runs: Sequence[Run], mixed: Run, file: Path) -> None:
    from matplotlib.figure import Figure

    outputs = comparison.layer_errors(mixed)
    gradients = comparison.layer_gradient_errors(mixed)
    names = [layer.name for layer in mixed.layers if layer.name in outputs | gradients]
    worst = sorted(names, key=lambda name: -max(outputs.get(name, 0), gradients.get(name, 0)))
    names = [name for name in names if name in worst[:_MOST_LAYERS]]
    heights = [4, 1.2 + 0.2 * len(names)] if names else [4]
    figure = Figure(figsize=(8, sum(heights)), layout="constrained")
    panels = figure.subfigures(len(heights), squeeze=False, height_ratios=heights)
    _draw_losses(panels[0, 0].subplots(), [run for run in runs if run.was_run])
    if names:
        series = {"what it adds to its output": outputs, "gradient": gradients}
        _draw_errors(panels[1, 0].subplots(), names, series)
    figure.savefig(file, dpi=150)


def _draw_losses(axes: Any, runs: Sequence[Run]) -> None:
    for run in runs:
        facts = [*run.half, *([] if run.status == "ok" else [run.status])]
        label = f"{run.name} ({', '.join(facts)})" if facts else run.name
        losses = [step.loss for step in run.steps]
        [line] = axes.plot(range(1, len(losses) + 1), losses, label=label)
        line.set(**_STYLES[run.name])
    if not any(run.steps for run in runs):
        axes.set_title("No optimizer step was taken")
    axes.set(xlabel="optimizer step", ylabel="loss")
    axes.xaxis.get_major_locator().set_params(integer=True)
    axes.legend()


def _draw_errors(axes: Any, names: Sequence[str], series: dict[str, Any]) -> None:
    for (label, errors), marker in zip(series.items(), "ox", strict=True):
        rows = [row for row, name in enumerate(names) if name in errors]
        shown = [min(max(errors[names[row]], 1e-6), 10) for row in rows]
        axes.plot(shown, rows, marker, label=label)
    axes.axvline(symptoms.LAYER_LIMIT, color="#bbbbbb", label="limit for an output")
    axes.set_yticks(range(len(names)), [name[-48:] for name in names], size=8, parse_math=False)
    axes.set(xscale="log", xlabel="error by layer, relative to float32")
    axes.invert_yaxis()
    axes.legend(fontsize=8)
