"""Tracks which fix each fault has in a round, and which it gets next if it persists."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import or_

from ampfix.repair.run_fixes import RunFix
from ampfix.repair.slices import Slice


@dataclass(frozen=True, slots=True)
class Fault:
    parts: frozenset[Hashable]
    """What identifies it in a later round: its statements and its layers."""

    options: Iterator[RunFix]
    """The fixes that have not been tried, the smallest first."""

    slice: Slice | None = None
    fix: RunFix | None = None


@dataclass(frozen=True, slots=True)
class FixPlan:
    casts: tuple[RunFix, ...] = ()
    """The fixes for the clashes that a run has retried."""

    faults: tuple[Fault, ...] = ()

    @property
    def fixes(self) -> tuple[RunFix, ...]:
        """All the fixes, except casts to half for an operation that is now in a float32 region."""
        own = [fault.fix for fault in self.faults if fault.fix]
        in_float32 = frozenset[int]().union(*(fix.float32_operations for fix in own))
        casts = (cast for cast in self.casts if cast.downcast_for not in in_float32)
        return tuple(dict.fromkeys([*casts, *own]))

    def with_next(
        self,
        new: Fault,
        of_slice: Callable[[Slice], Fault],
        is_untried: Callable[[Sequence[RunFix]], bool],
    ) -> "FixPlan":
        """Add a fault. One that persists gets a longer slice if there is one, or its next fix."""
        same = [old for old in self.faults if old.parts & new.parts]
        others = [old for old in self.faults if old not in same]
        if same and new.parts <= frozenset[Hashable]().union(*(old.parts for old in same)):
            new, others = same[0], others + same[1:]
        elif same and new.slice:
            new = of_slice(reduce(or_, filter(None, (old.slice for old in same)), new.slice))
        plans = (replace(self, faults=(*others, replace(new, fix=fix))) for fix in new.options)
        return next((plan for plan in plans if is_untried(plan.fixes)), self)

    def back_to(self, earlier: "FixPlan") -> "FixPlan":
        """Return to an earlier plan's fixes, but remember which options have been tried since."""

        def fix(fault: Fault) -> RunFix | None:
            return next((old.fix for old in earlier.faults if old.parts & fault.parts), None)

        return FixPlan(earlier.casts, tuple(replace(f, fix=fix(f)) for f in self.faults))
