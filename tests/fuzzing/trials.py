"""Generates a program, migrates it, and runs it before and after."""

import linecache
import re
import sys
import types
from dataclasses import dataclass, replace

from support import migrate

from fuzzing import keras_programs, torch_programs
from fuzzing.drafts import Program
from fuzzing.outcomes import Fault, attempt, harm
from fuzzing.surroundings import layout_fault, surrounded

FRAMEWORKS = ("torch", "keras3", "tf_keras", "keras_torch", "keras_jax")
"""The last two are Keras 3 on another backend, and each needs a process of its own."""


@dataclass(frozen=True)
class Trial:
    name: str
    program: Program
    verdict: str
    """`invalid`, `worked`, `mended`, `reported`, or the kind of `fault`."""
    fault: Fault | None = None
    migrated: dict[str, str] | None = None
    findings: tuple = ()


def generate(framework, seed):
    if framework == "torch":
        return surrounded(torch_programs.generate(seed), seed)
    return surrounded(keras_programs.generate(seed, framework), f"{framework} {seed}")


def run(framework, program, precision):
    names = {
        path: path.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
        for path in program.files
    }

    def load_and_run(precision):
        for path, name in names.items():
            module = sys.modules[name] = types.ModuleType(name)
            # TorchScript reads the source.
            module.__file__, lines = f"<generated>/{path}", program.files[path].splitlines(True)
            linecache.cache[module.__file__] = (0, None, lines, module.__file__)
            exec(compile(program.files[path], module.__file__, "exec"), vars(module))
        return sys.modules["main"].run(precision)

    try:
        return attempt(framework, load_and_run, precision, program.draws)
    finally:
        for name in names.values():
            sys.modules.pop(name, None)


def trial(framework, seed):
    return try_program(f"{framework}-{seed}", framework, generate(framework, seed))


def try_program(name, framework, program, migrate=migrate):
    """A program is invalid if it raises as written, unless float64 data is the reason."""
    own, *others = program.precisions
    before = {own: run(framework, program, own)}
    has_stray_data = framework == "torch" and own == "float32" and _names_float64(before[own])
    if before[own].error and not has_stray_data:
        return Trial(name, program, "invalid")
    before |= {precision: run(framework, program, precision) for precision in others}

    hidden = "main.py" if program.is_library else None
    seen = {path: text for path, text in program.files.items() if path != hidden}
    result = migrate(seen | program.tools)
    files = program.files | {path: change.after.decode() for path, change in result.files.items()}
    migrated = replace(program, files=files)
    after = {p: run(framework, migrated, p) for p in before} if result.files else before

    fault = _fault(program, result, before, after)
    if cause := layout_fault(program, files):
        fault = Fault("unformatted", "any", cause)
    verdict = fault.kind if fault else _verdict(before, after)
    return Trial(name, program, verdict, fault, files, result.findings)


def _names_float64(outcome):
    return re.search(r"[Dd]ouble|float64", outcome.error) is not None


def _fault(program, result, before, after):
    applied = [finding for finding in result.findings if finding.applied]
    narrows = any(finding.changes_float32 for finding in applied)
    reference = None if program.draws else after.get("float32")
    for precision, outcome in before.items():
        if found := harm(
            precision, outcome, after[precision], reference=reference, narrows=narrows
        ):
            rules = ", ".join(sorted({finding.rule for finding in applied}))
            return replace(found, cause=f"{rules}: {found.cause}".rstrip(": "))
    if result.skipped:
        return Fault("skipped", "any", re.sub(r" at line \d+", "", result.skipped[0].reason))
    if not result.remaining and (precision := _raises_in(after)):
        return Fault("missed", precision, after[precision].error)
    return None


def _raises_in(outcomes):
    """The precision in which dtypes stop a program, if any. Nothing promises float64."""
    if "float32" not in outcomes:
        return None
    if outcomes["float32"].error:
        return "float32" if _names_float64(outcomes["float32"]) else None
    return "mixed" if outcomes["mixed"].error else None


def _verdict(before, after):
    if _raises_in(after):
        return "reported"
    if after[next(iter(after))].error:
        return "invalid"
    return "mended" if _raises_in(before) else "worked"
