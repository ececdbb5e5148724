"""The cast of float64 data to float32, which several rules share."""

import ast
from collections.abc import Iterable

from ampfix.analysis.frameworks.torch.narrowing import CastDecision
from ampfix.analysis.syntax.nodes import parent
from ampfix.edits.casts import TORCH
from ampfix.results import Severity
from ampfix.rule import Fix, Proposal
from ampfix.sources.source import Edit


def _cast(node: ast.expr, dtype: str) -> list[Edit]:
    is_operand = isinstance(parent(node), ast.BinOp)
    return TORCH.wrap_operand(node, dtype) if is_operand else TORCH.wrap(node, dtype)


def proposal(at: ast.AST, decision: CastDecision, at_source: Iterable[Edit]) -> Proposal:
    """Cast with the edits `at_source`, unless the decision has its own cast sites."""
    late = [edit for node in decision.sites for edit in _cast(node, decision.dtype)]
    fix = Fix.of(late or at_source, safe=decision.level == "safe", changes_float32=decision.narrows)
    severity: Severity | None = "advisable" if decision.narrows else None
    return Proposal(
        at, decision.message, fix if decision.level else None, decision.evidence, severity
    )
