"""Switch mixed precision on.

Runs only with `--enable`. A Keras script or notebook gets the global policy before its first
layer is built. A PyTorch training step gets autocast round its forward pass and loss; float16 also
gets a GradScaler, which keeps small gradients from rounding to zero. Lightning and the Hugging Face
Trainer get their own option. Layers then compute in half precision, so the numbers change a little.

Before:
    import torch

    def train(model, loader, optimizer):
        for x, y in loader:
            x, y = x.cuda(), y.cuda()
            optimizer.zero_grad()
            loss = torch.nn.functional.cross_entropy(model(x), y)
            loss.backward()
            optimizer.step()

After:
    import torch

    def train(model, loader, optimizer):
        for x, y in loader:
            x, y = x.cuda(), y.cuda()
            optimizer.zero_grad()
            with torch.autocast("cuda", dtype=torch.bfloat16):
                loss = torch.nn.functional.cross_entropy(model(x), y)
            loss.backward()
            optimizer.step()

Declines:
    It leaves tests, and programs that already use the precision asked for. It reports, with the
    reason, float64 and pure half programs, those with a precision switch of their own, closures,
    losses that take gradients, frameworks that are too old, and in float16 any use of gradients
    that cannot be unscaled. It also reports a repository in which it finds nothing to switch on.
"""

import ast
from collections.abc import Iterator

from ampfix import edits
from ampfix.analysis.frameworks.keras.policy import policy_names
from ampfix.analysis.frameworks.torch import steps
from ampfix.analysis.project import Project, cite
from ampfix.analysis.syntax.imports import closure
from ampfix.analysis.syntax.module import Module
from ampfix.analysis.syntax.nodes import last_name, text
from ampfix.analysis.values.origins import constant
from ampfix.codemods.enable_amp import forwards, keras_programs, obstacles, trainers
from ampfix.codemods.enable_amp.loop_edits import LoopEditor, Shared
from ampfix.codemods.enable_amp.policy_edits import set_policy
from ampfix.errors import EditError
from ampfix.rule import Fix, Proposal, Rule, Site

Outcome = Proposal | None
"""None stands for a program that already has the precision asked for."""


def _refusal(at: ast.AST, what: str, reason: object, *evidence: tuple[ast.AST, str]) -> Proposal:
    return Proposal(at, f"Mixed precision is not switched on for {what}: {reason}.", None, evidence)


def _keras(program: keras_programs.Program, precision: str) -> Outcome:
    policy = f"mixed_{precision}"
    built = (program.maker, "layers read the policy when they are made")
    if own := keras_programs.own_policies(program):
        if any(set(policy_names(call)) == {policy} for call in own):
            return None
        reason = f"it chooses its own policy ({cite(own[0])}); make that `{policy}`"
        return _refusal(
            program.first,
            "this program",
            reason,
            (own[0], "the policy is set here"),
        )
    try:
        keras_programs.require_policies(program)
        fix = Fix.of(set_policy(program, policy), changes_float32=True)
    except EditError as error:
        return _refusal(program.first, "this program", error, built)
    resets = [
        (call, "on Keras 3 this resets the policy") for call in keras_programs.resets(program)
    ]
    message = f"The policy is set to {policy} first, so that the layers compute in {precision}."
    return Proposal(program.first, message, fix, [built, *resets])


def _with_own_amp(at: ast.Call, own: ast.Call, precision: str) -> Outcome:
    switch = obstacles.switch_of(own)
    if last_name(own.func).startswith("scale"):
        reason = "it already scales its loss, so use its own switch"
    elif switch and constant(switch) is not True:
        reason = f"it has a switch of its own, `{text(switch)}` ({cite(own)}); turn that on"
    elif obstacles.dtypes_of(own).isdisjoint({precision, ""}):
        reason = f"it already uses autocast in another type; give that `dtype=torch.{precision}`"
    else:
        return None
    return _refusal(at, "this loop", reason, (own, "the loop's own mixed precision"))


def _will_run(project: Project, rule: str) -> bool:
    settings = project.settings
    return rule not in settings.ignore and (not settings.select or rule in settings.select)


def _loops(project: Project, module: Module, precision: str) -> Iterator[Outcome]:
    shared = Shared()
    for training in steps.trainings(module):
        at, forward = training.backwards[0], forwards.forward_of(training)
        evidence = [(step, "the gradients are applied here") for step in training.steps[:2]]
        if own := obstacles.own_amp(training, forward):
            yield _with_own_amp(at, own, precision)
            continue
        if obstacles.is_driven_in_half(training):
            yield None
            continue
        try:
            obstacles.require_wrappable(training, forward)
            bce = obstacles.binary_cross_entropy(forward)
            if bce and not _will_run(project, "bce-autocast"):
                raise EditError(
                    f"its loss ({cite(bce)}) raises under autocast; run bce-autocast too"
                )
            changes = LoopEditor(training, forward, precision, shared).edits()
        except EditError as error:
            yield _refusal(at, "this loop", error, *evidence or [(at, "the backward pass")])
            continue
        scaled = ", and a GradScaler scales the loss" if precision == "float16" else ""
        message = f"The forward pass and the loss run under {precision} autocast{scaled}."
        start = (forward.code[0], "the forward pass starts here")
        yield Proposal(at, message, Fix.of(changes, changes_float32=True), [start, *evidence])


def _trainer(call: ast.Call, name: str, precision: str) -> Outcome:
    evidence = (call, f"{name} settles the precision of the training loop")
    try:
        option = trainers.option_for(call, name, precision)
    except EditError as error:
        return _refusal(call, "this trainer", error, evidence)
    if option is None:
        return None
    value = edits.quoted(call, option.value) if isinstance(option.value, str) else option.value
    fix = Fix.of(edits.set_keyword(call, option.keyword, str(value)), changes_float32=True)
    message = f"With `{option.keyword}={value}` the trainer computes in {precision}."
    return Proposal(call, message, fix, [evidence])


def _files(project: Project) -> tuple[set[str], set[str], set[str]]:
    """Those that may hold a Keras program, a torch loop and a trainer."""
    with_torch = closure(project.mentioning("torch"), project.imports.importers)
    named = project.mentioning("backward")
    rivals = {*project.mentioning("paddle"), *project.mentioning("mxnet")}
    loops = {*named} & with_torch - (rivals - {*project.mentioning("torch")})
    libraries = {path for word in trainers.WORDS for path in project.mentioning(word)}
    return (
        {*keras_programs.entry_files(project)},
        loops,
        libraries & {*project.holding(trainers.NAMES)},
    )


def starts_in(project: Project) -> list[str]:
    paths = {path for group in project.once(_files) for path in group}
    return sorted(path for path in paths if not project.is_test(path))


def _outcomes(project: Project, module: Module) -> Iterator[Outcome]:
    precision = project.settings.enable or "bfloat16"
    programs, loops, with_trainer = module.project.once(_files)
    if module.path in programs and (program := keras_programs.program_of(module)):
        yield _keras(program, precision)
    if module.path in loops:
        yield from _loops(project, module, precision)
    if module.path in with_trainer:
        yield from (
            _trainer(call, name, precision) for call, name in trainers.trainer_calls(module)
        )


def check(project: Project, module: Module) -> Iterator[Proposal]:
    return filter(None, _outcomes(project, module))


def survey(project: Project) -> Iterator[Proposal]:
    editable = sorted(project.workspace.editable & project.overlay.sources.keys())
    starts = (path for part in project.repository.parts for path in starts_in(part))
    modules = project.modules(path for path in starts if path in editable)
    if not editable or any(True for module in modules for _ in _outcomes(project, module)):
        return
    frameworks = {*project.mentioning("keras"), *project.mentioning("torch")}
    site = Site(min(editable, key=lambda path: path not in frameworks), 0)
    message = (
        "Mixed precision is not switched on anywhere: no script or notebook here builds a Keras "
        "model, and there is no PyTorch training loop or trainer. In the program that uses this "
        "code, set the Keras policy first, or put `torch.autocast` round the forward pass."
    )
    yield Proposal(site, message, None, [(site, "this concerns every file that was given")])


RULE = Rule("enable-amp", __doc__, check, starts_in=starts_in, survey=survey)
