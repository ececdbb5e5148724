"""Turning on a switch that the program has already, where its value is written."""

import ast

from ampfix import edits
from ampfix.analysis.frameworks import configs
from ampfix.analysis.syntax.nodes import argument, literal, module_of
from ampfix.analysis.values.abstract import AllocationSite
from ampfix.analysis.values.origins import origin
from ampfix.codemods.enable_amp import switches
from ampfix.sources.source import Edit


def _in_parser(option: ast.Call) -> list[Edit]:
    """`--amp` keeps its meaning, and `--no-amp` joins it."""
    action, default = argument(option, None, "action"), argument(option, None, "default")
    if action is None or literal(action) != "store_true":
        return edits.replace(default, "True") if default and literal(default) is False else []
    both = edits.spell(option, "argparse.BooleanOptionalAction")
    if default:
        return [*both.edits, *edits.replace(action, both.text), *edits.replace(default, "True")]
    return [*both.edits, *edits.replace(action, f"{both.text}, default=True")]


def turned_on(switch: ast.expr) -> list[Edit]:
    """Nothing unless the settings insist, and the switch is a plain yes or no."""
    module, values = module_of(switch), origin(switch)
    if not module.project.settings.forces_switch:
        return []
    if key := switches.key_for(switch):
        if option := switches.option_named(switch, key):
            return _in_parser(option)
        off = (s for s in configs.sections(module, key) if str(s.get(key)).lower() == "false")
        return [section.set(key, True) for section in off]
    nodes = [v.node for v in values if isinstance(v, AllocationSite) and literal(v.node) is False]
    is_plain = len(nodes) == len(values)
    return [edit for node in nodes if is_plain for edit in edits.replace(node, "True")]
