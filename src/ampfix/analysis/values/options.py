"""What a command-line option holds when the user does not give it."""

import ast

from ampfix.analysis.syntax.module import per_file
from ampfix.analysis.syntax.nodes import argument, call_of, literal, module_of


def option_default(parse_call: ast.AST, name: str) -> ast.expr | None:
    """The default of the argparse option `name`, in the file that parses the command line."""
    return _defaults(module_of(parse_call).tree).get(name)


@per_file
def _defaults(tree: ast.Module) -> dict[str, ast.expr]:
    found: dict[str, ast.expr] = {}
    for call in filter(None, map(call_of, module_of(tree).attributes.get("add_argument", ()))):
        flags = (literal(node) for node in (*call.args, argument(call, None, "dest")))
        if default := argument(call, None, "default"):
            names = (flag.lstrip("-").replace("-", "_") for flag in flags if isinstance(flag, str))
            found |= dict.fromkeys(names, default)
    return found
