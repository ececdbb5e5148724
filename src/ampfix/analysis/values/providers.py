"""The queries through which the analysis of values recurses.

A value's origin may depend on its function's callers, and those on where the function flows, and
that on origins again. The modules are in layers all the same: a lower one asks through `PROVIDERS`,
which the package fills in, as rustc does for its queries.
"""

import ast
from collections.abc import Callable, Iterable, Iterator

from ampfix.analysis.values.abstract import Frame, Merged, Use, Values


class Providers:
    evaluate: Callable[[ast.AST, Frame | None], Values]
    bound: Callable[[ast.AST, Frame | None], Values]
    members: Callable[[ast.AST, Merged], Values]
    keyword_values: Callable[[ast.arg, Frame | None, str], Values]
    uses: Callable[[ast.AST], tuple[Use, ...]]
    follow: Callable[[Iterable[Use]], Iterator[Use]]


PROVIDERS = Providers()
