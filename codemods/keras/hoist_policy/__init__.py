"""Set the Keras policy once, before the model is built.

Layers read the global policy when they are constructed. A call inside a loop repeats work, and one
that comes after the model exists does nothing to it: the program silently stays in float32. The
call moves, with the assignments and comments that belong to it, above the loop and above the
model. Where that makes the policy take effect, the numbers change, as the author meant them to.

Before:
    import keras

    def search(widths):
        for width in widths:
            keras.mixed_precision.set_global_policy("mixed_float16")
            yield keras.layers.Dense(width)

After:
    import keras

    def search(widths):
        keras.mixed_precision.set_global_policy("mixed_float16")
        for width in widths:
            yield keras.layers.Dense(width)

Declines:
    It leaves sweeps, loops that call `clear_session()` or set another policy, loops over the
    visible devices, and a call that an early exit can skip. It never moves a call out of its
    function. It reports a call that is too late but cannot be moved, as when an import has built
    the layers; a loaded or cloned model, which keeps its saved policy; and a policy that no layer
    follows, because none is built after it, they belong to the other Keras, or it is never set.
"""

import ast
from collections.abc import Iterator

from ampfix import edits
from ampfix.analysis.frameworks.keras.policy import SETTER_WORDS, policy_calls, policy_names
from ampfix.analysis.library.tensorflow import POLICY_CLASSES
from ampfix.analysis.project import Project, cite
from ampfix.analysis.syntax.control_flow import loops_round, statements_before
from ampfix.analysis.syntax.module import Module
from ampfix.analysis.syntax.nodes import brief, function_of, module_of, statement_of
from ampfix.analysis.values.calls import library_calls
from ampfix.codemods.keras.hoist_policy import hoisting, reach
from ampfix.codemods.keras.hoist_policy.moves import Move, plan_move
from ampfix.errors import EditError
from ampfix.rule import Fix, Proposal, Rule

_BUILT = "the model is built here, and its layers read the policy then"


def _move(call: ast.Call, message: str, move: Move, note: str, was_late: bool) -> Proposal:
    try:
        fix = Fix.of(
            edits.move(move.statements, move.before, move.guards), changes_float32=was_late
        )
    except EditError as error:
        return Proposal(call, f"{message} Move it by hand: {error}.", None, [(move.before, note)])
    return Proposal(call, message, fix, [(move.before, note)], None if was_late else "advisable")


def _proposal(call: ast.Call) -> Proposal | None:
    setter = hoisting.setter_statement(call)
    loop = hoisting.outermost_loop(setter)
    stays_in_loop = hoisting.must_stay_in_loop(setter, loop)
    model = None if stays_in_loop else hoisting.model_built_before(loop or setter)
    early = reach.built_at_import(call, model)
    # A move above the model would still leave the layers that another file has built.
    if model and not (early and module_of(early) is not module_of(call)):
        problem = f"The policy is set after the model is built ({cite(model)}), too late to count."
        if move := plan_move(setter, model):
            return _move(call, f"{problem} Moved above, it takes effect.", move, _BUILT, True)
        advice = "Set it before that line; it depends on code in between."
        return Proposal(call, f"{problem} {advice}", None, [(model, _BUILT)])
    if built := hoisting.built_by_caller(call):
        message = (
            f"The model already exists ({cite(built)}) when this runs: set the policy before it."
        )
        return Proposal(call, message, None, [(built, _BUILT)])
    if early:
        problem = f"`{brief(early)}` ({cite(early)}) is built before the policy is set, in float32."
        top = statement_of(early)
        is_local = top in statements_before(setter) and not function_of(call)
        if is_local and not loops_round(setter) and (move := plan_move(setter, top)):
            return _move(
                call, f"{problem} Moved above, the policy takes effect.", move, _BUILT, True
            )
        advice = "Set the policy before that line runs, or build the layer in a function."
        return Proposal(call, f"{problem} {advice}", None, [(early, _BUILT)])
    if loaded := hoisting.only_model_is_loaded(call):
        message = (
            f"The model is loaded or cloned ({cite(loaded)}) and keeps its saved policy: "
            "build it anew under this policy and load the weights."
        )
        return Proposal(call, message, None, [(loaded, "each layer keeps its saved dtype")])
    if reason := reach.why_unfollowed(call):
        message = f"No layer follows this policy, as {reason}. The program stays in float32."
        return Proposal(call, message)
    # Only a call that takes effect is worth moving out of a loop.
    if loop and (move := plan_move(setter, loop)):
        message = (
            f"The same policy is set on every turn of the loop at {cite(loop)}. "
            "Set above it, it also holds if the loop never runs."
        )
        return _move(call, message, move, "nothing in this loop changes the policy", False)
    return None


def check(project: Project, module: Module) -> Iterator[Proposal]:
    for call in policy_calls(module):
        if set(policy_names(call)) != {"float32"} and (proposal := _proposal(call)):
            yield proposal
    for call, _ in library_calls(module, *POLICY_CLASSES):
        if hoisting.is_unused_policy(call):
            advice = "pass it to `set_global_policy` before the layers are built"
            yield Proposal(call, f"No layer follows this policy, as it is never set: {advice}.")


_WORDS = (*SETTER_WORDS, "Policy", "DTypePolicy")
RULE = Rule("hoist-policy", __doc__, check, triggers=_WORDS, severity="wrong-numbers")
