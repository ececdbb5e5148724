"""Draws the loss curves. Matplotlib comes with the `plot` extra."""

import importlib.util
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ampfix.errors import AmpfixError
from ampfix.verify.runs import Run

_STYLES: dict[str, dict[str, Any]] = {
    "original": {"color": "#bbbbbb", "linewidth": 5},
    "migrated": {"color": "#0072b2"},
    "mixed": {"color": "#d55e00", "linestyle": "--", "marker": "."},
    "float32": {"color": "#009e73", "linestyle": ":"},
}


def check(file: Path) -> None:
    """Raise now, and not after the runs, if `file` cannot be drawn."""
    if importlib.util.find_spec("matplotlib") is None:
        raise AmpfixError("--plot needs Matplotlib: pip install 'ampfix[plot]'")
    if file.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise AmpfixError(f"cannot draw {file}: its name must end in .png, .svg or .pdf")


def draw(runs: Sequence[Run], file: Path) -> None:
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator

    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    for run in runs:
        facts = [*run.half, *([] if run.status == "ok" else [run.status])]
        label = f"{run.name} ({', '.join(facts)})" if facts else run.name
        [line] = axes.plot(range(1, len(run.losses) + 1), run.losses, label=label)
        line.set(**_STYLES[run.name])
    if not any(run.losses for run in runs):
        axes.set_title("No optimizer step was taken")
    axes.set(xlabel="optimizer step", ylabel="loss")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.legend()
    figure.savefig(file, dpi=150)
