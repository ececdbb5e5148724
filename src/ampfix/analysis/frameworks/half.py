"""`why_half`: the one test of whether a tensor is half, for the rules of both frameworks.

It reads the dtypes that a tensor may have: `widths` under torch's autocast, `policy_dtypes` under a
Keras policy.
"""

import ast
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from ampfix.analysis.frameworks.keras.policy import has_fixed_precision
from ampfix.analysis.frameworks.keras.precision import precision, precision_of
from ampfix.analysis.frameworks.torch.regions import Region
from ampfix.analysis.frameworks.torch.widths import Lowering, lowering_of
from ampfix.analysis.library.ops import GROUPS
from ampfix.analysis.syntax.nodes import brief
from ampfix.analysis.tensors.facts import COMPUTE, UNKNOWN, Fact, Facts
from ampfix.analysis.values.abstract import Value

Evidence = list[tuple[ast.AST, str]]


@dataclass(frozen=True, slots=True)
class Half:
    """A way in which a tensor becomes half."""

    witness: ast.AST | None
    """The code that makes it half. None for a network's input, which is only assumed to be."""
    region: Region | None
    """The autocast that this runs under, if the repository shows one."""
    sure: bool
    evidence: Evidence

    @property
    def dtypes(self) -> frozenset[str]:
        return self.region.dtypes if self.region else frozenset(GROUPS["half"])


def why_half(
    facts: Iterable[Fact], *, certain: bool = False, casts: Collection[str] = ()
) -> Half | None:
    """The surest way in which mixed precision makes a tensor half; None if it does not.

    With `certain`, it must hold on a GPU, whatever the unknown operands are. An explicit cast
    counts too if its dtype is among `casts`.
    """

    def doubts(fact: Fact) -> tuple[bool, bool]:
        return not lowering_of(fact).sure, lowering_of(fact).cpu_only

    halves = (fact for fact in facts if fact.dtype == COMPUTE or fact.dtype in casts)
    fact = min(halves, key=doubts, default=None)
    if fact is None or (certain and any(doubts(fact))):
        return None
    how, witness = lowering_of(fact), fact.witness
    evidence = [how.region.evidence] if how.region else []
    if witness:
        by_policy, by_autocast = "this is half under a mixed policy", f"{brief(witness)} gives half"
        evidence.append((witness, by_policy if fact.kind == "tf" else by_autocast))
    return Half(witness, how.region, how.sure, evidence)


def policy_dtypes(tensor: ast.AST | Value) -> Facts:
    """A Keras tensor under a mixed policy, once the dtype clashes before it are fixed: half, or
    else unknown. It is not `sure` if it may be something else, or if no such policy reaches it."""
    found = precision(tensor, None) if isinstance(tensor, ast.AST) else precision_of(tensor)
    if not found.half:
        return UNKNOWN
    at = tensor if isinstance(tensor, ast.AST) else found.half
    sure = not (found.float32 or found.unknown or has_fixed_precision(at))
    return (Fact("tf", COMPUTE, found.half, autocast=Lowering(sure=sure)),)
