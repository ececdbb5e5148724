"""Report a second mixed-precision mechanism beside a Keras policy.

A Keras policy already casts each layer's inputs. Intel's ITEX and TensorFlow's Grappler insert
casts of their own, and the two together have failed on a cast from bfloat16 to bfloat16; `tf_keras`
refuses the graph rewrite outright. Casting the inputs by hand adds nothing under a policy, loses
precision before a float32 layer, and corrupts ids: 257 becomes 256 in bfloat16. Which mechanism to
keep is the owner's choice.

Example:
    import os
    import keras

    os.environ["ITEX_AUTO_MIXED_PRECISION"] = "1"
    keras.mixed_precision.set_global_policy("mixed_bfloat16")

Declines:
    It leaves a mechanism that is switched off or used alone, one that a branch chooses instead of
    the policy, and casts inside layers.
"""

from collections.abc import Iterator

from ampfix.analysis.frameworks.keras.generations import keras_generation
from ampfix.analysis.frameworks.keras.policy import SETTER_WORDS
from ampfix.analysis.frameworks.keras.rewriters import GRAPH_REWRITE, SWITCHES, switched_on
from ampfix.analysis.project import Project, cite
from ampfix.analysis.syntax.module import Module
from ampfix.codemods.keras.stacked_amp import other_mechanisms
from ampfix.rule import Proposal, Rule

_POLICY = "the Keras policy is set here"


def _message(mechanism: str, policy: str) -> str:
    return (
        f"{mechanism} is switched on beside the Keras policy ({policy}), and both insert casts. "
        "Keep one: the policy, which works on any device, or the rewrite with a float32 policy."
    )


def _files(project: Project) -> list[str]:
    if not (project.holding(SETTER_WORDS) and project.holding(["mixed_precision", "keras"])):
        return []
    return project.holding([*SWITCHES, GRAPH_REWRITE, "cast", "astype"])


def check(project: Project, module: Module) -> Iterator[Proposal]:
    for at, mechanism in switched_on(module):
        if policy := other_mechanisms.concurrent_policy(at):
            raises = GRAPH_REWRITE in mechanism and keras_generation(at).number != 3
            message = _message(mechanism, cite(policy))
            yield Proposal(at, message, None, [(policy, _POLICY)], "crash" if raises else None)
    if not other_mechanisms.concurrent_policy(module.tree):
        return
    for cast, feeder in other_mechanisms.inputs_cast_to_half(module):
        if policy := other_mechanisms.concurrent_policy(cast):
            message = (
                f"The input is cast to half by hand, though the policy ({cite(policy)}) casts it "
                "anyway; ids and float32 layers lose digits. Drop the cast, unless it is there to "
                "save memory or transfer time."
            )
            yield Proposal(cast, message, None, [(policy, _POLICY), (feeder, "it is fed here")])


def survey(project: Project) -> Iterator[Proposal]:
    for site, mechanism, policy in other_mechanisms.exported(project):
        yield Proposal(site, _message(mechanism, cite(policy)), None, [(policy, _POLICY)])


RULE = Rule("stacked-amp", __doc__, check, starts_in=_files, survey=survey, fixes=False)
