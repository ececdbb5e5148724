"""A LibCST transformer as a plug-in: `ampfix diff --plugin numpy_aliases.py`."""

import libcst as cst
from libcst.metadata import QualifiedNameProvider

REMOVED = {"numpy.float", "numpy.int", "numpy.complex", "numpy.object", "numpy.str"}


class NumpyAliases(cst.CSTTransformer):
    """Replace NumPy's removed aliases with the built-in types.

    NumPy 1.24 removed `np.float`, `np.int` and their like. Each was the built-in type under
    another name, so nothing else changes.
    """

    METADATA_DEPENDENCIES = (QualifiedNameProvider,)

    def leave_Attribute(self, original_node, updated_node):
        names = self.get_metadata(QualifiedNameProvider, original_node, ())
        if any(name.name in REMOVED for name in names):
            return cst.Name(updated_node.attr.value, updated_node.lpar, updated_node.rpar)
        return updated_node
