"""Unscale the gradients before they are clipped.

A GradScaler multiplies the loss, and so every gradient, by up to 65,536, and divides again in
`scaler.step`. A clip in between sees the enlarged gradients and nearly always cuts them, so the
real update shrinks by the same factor. Nothing raises; the model just learns very slowly. With
`scaler.unscale_` first, gradients are clipped at their true size, which changes the numbers.

Before:
    import torch

    def step(model, optimizer, scaler, loss):
        scaler.scale(loss).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        scaler.step(optimizer)
        scaler.update()

After:
    import torch

    def step(model, optimizer, scaler, loss):
        scaler.scale(loss).backward()
        scaler.unscale_(optimizer)
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        scaler.step(optimizer)
        scaler.update()

Declines:
    It leaves gradients that are unscaled already, also by a called function, a limit that is
    multiplied by the scale, and a scaler that is switched off. A second `unscale_` before a step
    raises, so it reports a clip that can run more often than the step, as under accumulation.
"""

from collections import defaultdict
from collections.abc import Iterator

from ampfix import edits
from ampfix.analysis.project import Project, cite
from ampfix.analysis.syntax.module import Module
from ampfix.analysis.syntax.nodes import argument, is_simple, statement_of, text
from ampfix.analysis.values.calls import receiver
from ampfix.codemods.torch.unscale_clip.clipping import ScaledClip, scaled_clips
from ampfix.edits.scalers import unscale
from ampfix.errors import EditError
from ampfix.rule import Fix, Proposal, Rule
from ampfix.sources.source import Edit


def _unscale(found: ScaledClip) -> list[Edit]:
    scaler, optimizer = receiver(found.step), argument(found.step, 0, "optimizer")
    if not (found.before and scaler and optimizer and is_simple(scaler) and is_simple(optimizer)):
        raise EditError("no place before the clip runs exactly once for each step")
    if found.late:
        return edits.move([statement_of(found.late)], found.before)
    return unscale(found.before, text(scaler), optimizer)


def check(project: Project, module: Module) -> Iterator[Proposal]:
    by_clip = defaultdict(list)
    for found in scaled_clips(module):
        by_clip[found.clip].append(found)
    for clip, group in by_clip.items():
        step = group[0].step
        message = "The gradients are clipped while still scaled, so the update is far too small."
        evidence = [(found.step, "the gradients are unscaled only here") for found in group]
        evidence += ((found.late, "this comes too late") for found in group if found.late)
        try:
            fix = Fix.of(*map(_unscale, group), changes_float32=True)
        except EditError as error:
            advice = f"Put `unscale_`, then the clip, just before the step ({cite(step)}): {error}."
            yield Proposal(clip, f"{message} {advice}", None, evidence)
        else:
            yield Proposal(clip, f"{message} Unscaled first, they keep their size.", fix, evidence)


def starts_in(project: Project) -> list[str]:
    return sorted({*project.mentioning("step")} & {*project.mentioning("update")})


RULE = Rule(
    "unscale-clip",
    __doc__,
    check,
    starts_in=starts_in,
    crosses_files=True,
    severity="wrong-numbers",
)
