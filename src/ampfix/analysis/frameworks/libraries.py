"""Code that a repository offers to users outside it."""

import ast
import posixpath

from ampfix.analysis.syntax.nodes import module_of


def is_exported(definition: ast.AST) -> bool:
    """Whether a function or class is a public name of a package."""
    module = module_of(definition)
    marker = posixpath.join(posixpath.dirname(module.path), "__init__.py")
    return marker in module.project.overlay.sources and getattr(definition, "name", "_")[0] != "_"
