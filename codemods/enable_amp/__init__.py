"""Switch mixed precision on.

Runs only with `--enable`, and on programs that train. A Keras script or notebook gets the global
policy before its first layer is built, and still saves float32 models. A PyTorch training step gets
autocast round its forward pass and loss; float16 also gets a GradScaler, which keeps small
gradients from rounding to zero. `USE_AMP` switches either off. Lightning, Fabric, Accelerate and
the Hugging Face Trainer get their own option. Layers then compute in half precision, so the numbers
change a little.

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

    # Set this to False to compute in float32.
    USE_AMP = not torch.cuda.is_available() or torch.cuda.is_bf16_supported(including_emulation=False)

    def train(model, loader, optimizer):
        for x, y in loader:
            x, y = x.cuda(), y.cuda()
            optimizer.zero_grad()
            with torch.autocast("cuda", dtype=torch.bfloat16, enabled=USE_AMP):
                loss = torch.nn.functional.cross_entropy(model(x), y)
            loss.backward()
            optimizer.step()

Declines:
    It leaves tests, programs that do not train and those that already use the precision asked for.
    It names the flag of a program that has its own. It reports, with the reason, float64 and pure
    half programs, LBFGS, second derivatives, frameworks that are too old, a crash that no rule can
    fix, and in float16 any loss that cannot be scaled. It also reports a repository in which it
    finds nothing to switch on.
"""  # noqa: E501

import ast
from collections.abc import Iterator

from ampfix.analysis.frameworks.keras.policy import policy_names
from ampfix.analysis.library.gradients import LOOKALIKES
from ampfix.analysis.library.trainers import NAMES
from ampfix.analysis.project import Project, cite
from ampfix.analysis.queries import query
from ampfix.analysis.syntax.imports import closure
from ampfix.analysis.syntax.module import Module
from ampfix.analysis.syntax.nodes import module_of
from ampfix.codemods.enable_amp import (
    keras_preconditions,
    keras_programs,
    keras_saving,
    keras_upcasts,
    loops,
    program_states,
    trainers,
)
from ampfix.codemods.enable_amp.entry_points import entry_files
from ampfix.codemods.enable_amp.existing_switches import instruction_for, turn_on
from ampfix.codemods.enable_amp.outcomes import (
    Outcome,
    already_on,
    needs_flag,
    not_training,
    refused,
    switched_on,
)
from ampfix.codemods.enable_amp.policy_edits import own_option, own_switch, set_policy
from ampfix.errors import EditError
from ampfix.results import Program
from ampfix.rule import Fix, Proposal, Rule, Site


def _keras_outcome(program: keras_programs.KerasProgram, precision: str) -> Outcome:
    at, policy, trains = program.first, f"mixed_{precision}", keras_programs.trains(program)
    if not trains and keras_programs.exports(program):
        return not_training(at, "it exports the model")
    if not trains and not program.module.project.settings.inference:
        return not_training(at)
    for call in (setters := keras_programs.own_policies(program)):
        if policy in policy_names(call):
            if (switch := own_switch(call)) is None:
                return already_on(at)
            if changes := turn_on(switch):
                return switched_on(at, switch, Fix.of(changes, changes_float32=True))
            return needs_flag(at, instruction_for(switch), call)
    if setters:
        return refused(at, f"it chooses its own policy ({cite(setters[0])}); make that `{policy}`")
    if rewrite := keras_programs.graph_rewrite(program):
        if switch := own_switch(rewrite) or own_option(rewrite):
            return needs_flag(at, instruction_for(switch), rewrite)
        return refused(
            at, f"a graph rewriter ({cite(rewrite)}) inserts casts already; take that out first"
        )
    try:
        keras_preconditions.require_policies(program)
        if precision == "float16":
            keras_preconditions.require_scalable(program)
        saving = list(keras_saving.saving_and_loading_edits(program, precision))
        new_switch, setting = set_policy(program, policy)
        fix = Fix.of(saving, keras_upcasts.upcasts(program.calls), setting, changes_float32=True)
    except EditError as error:
        return refused(at, error, trains)
    evidence = [(program.creator, "layers read the policy when they are made")]
    evidence += ((c, "on Keras 3 this resets the policy") for c in keras_programs.resets(program))
    message = f"The policy is set to {policy} first, so that the layers compute in {precision}."
    return Outcome(at, new_switch.state, f"{message} {new_switch.advice}", fix, evidence, trains)


def _candidate_files(project: Project) -> tuple[set[str], set[str], set[str]]:
    """The files that may hold a Keras program, a torch training loop, and a trainer."""
    with_torch = closure(project.mentioning("torch"), project.imports.importers)
    words = ("backward", "eval", "no_grad", "inference_mode")
    with_keyword = project.holding(words if project.settings.inference else words[:1])
    lookalikes = {path for name in LOOKALIKES for path in project.mentioning(name)}
    return (
        {*entry_files(project, "keras", "tf_keras")},
        {*with_keyword} & with_torch - (lookalikes - {*project.mentioning("torch")}),
        {*project.holding(NAMES)},
    )


def starts_in(project: Project) -> list[str]:
    paths = {path for group in project.once(_candidate_files) for path in group}
    return sorted(path for path in paths if not project.is_test(path))


@query()
def _outcomes(tree: ast.Module) -> tuple[Outcome, ...]:
    module = module_of(tree)
    project, found = module.project, []
    precision = project.settings.enable or "bfloat16"
    programs, with_loop, with_trainer = project.once(_candidate_files)
    if module.path in programs and (program := keras_programs.program_of(module)):
        found.append(_keras_outcome(program, precision))
    if module.path in with_loop:
        found += loops.outcomes(module, precision)
    if module.path in with_trainer:
        found += trainers.outcomes(module, precision)
    return tuple(found)


def check(project: Project, module: Module) -> Iterator[Proposal]:
    for outcome in _outcomes(module.tree):
        if outcome.fix or outcome.state in ("flag", "refused"):
            yield Proposal(outcome.at, outcome.message, outcome.fix, outcome.evidence)


def _programs(project: Project) -> Iterator[Program]:
    modules = project.modules(starts_in(project))
    return program_states.programs(
        project, [o for module in modules for o in _outcomes(module.tree)]
    )


def survey(project: Project) -> Iterator[Proposal]:
    paths = sorted(project.workspace.editable & project.overlay.sources.keys())
    editable = [path for path in paths if project.code(path)]
    starts = (path for part in project.repository.parts for path in starts_in(part))
    modules = project.modules(path for path in starts if path in editable)
    if not editable or any(_outcomes(module.tree) for module in modules):
        return
    frameworks = {*project.mentioning("keras"), *project.mentioning("torch")}
    site = Site(min(editable, key=lambda path: path not in frameworks), 0)
    message = (
        "Mixed precision is not switched on anywhere: no script or notebook here builds a Keras "
        "model, and there is no PyTorch training loop or trainer. In the program that uses this "
        "code, set the Keras policy first, or put `torch.autocast` round the forward pass."
    )
    yield Proposal(site, message, None, [(site, "this concerns every file that was given")])


RULE = Rule("enable-amp", __doc__, check, starts_in=starts_in, survey=survey, account=_programs)
