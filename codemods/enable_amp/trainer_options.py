"""Sets a trainer's precision option where its value is written: a call, a default or a config."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass, replace

from ampfix import edits
from ampfix.analysis.frameworks import configs
from ampfix.analysis.frameworks.configs import Section
from ampfix.analysis.project import cite
from ampfix.analysis.syntax.nodes import argument, last_name, literal, module_of, text
from ampfix.analysis.values.abstract import AllocationSite
from ampfix.analysis.values.origins import constants, origin
from ampfix.codemods.enable_amp import switches
from ampfix.codemods.enable_amp.existing_switches import (
    flag_of,
    instruction_for,
    option_named,
    turn_on,
)
from ampfix.codemods.enable_amp.lookups import origin_nodes
from ampfix.edits.arguments import insert_item_before
from ampfix.errors import EditError
from ampfix.sources.source import Edit

_OFF = ("32", "32-true", "no", "none", "null", "~", "false", "off", "")


class NeedsFlag(EditError):
    """The user has to set the option; the message says how."""


@dataclass(frozen=True, slots=True)
class Option:
    """A trainer's precision option. Each method returns no edits if it is already set."""

    keyword: str
    values: tuple[str | int | bool, ...]
    """The spellings of the precision, the best first."""
    condition: str = ""
    """For a boolean option that raises on some machines, code that tests for support."""

    overrides: bool = False
    """Whether to replace another precision, because a switch had kept it from being used."""

    @property
    def opposite(self) -> str:
        """The boolean option that must not be true at the same time."""
        return {"bf16": "fp16", "fp16": "bf16"}.get(self.keyword, "")

    def require_opposite_off(self, current: object, where: object) -> None:
        if str(current).lower() not in _OFF:
            raise EditError(f"the trainer has its own `{self.opposite}` ({where}); change that")

    def _is_set(self, current: object, where: object) -> bool:
        word = str(current).lower()
        if word not in (*_OFF, *(str(value).lower() for value in self.values)):
            if self.overrides:
                return False
            raise EditError(
                f"`{self.keyword}` is `{current}` ({where}); make that `{self.values[0]}`"
            )
        return word not in _OFF

    def written(self, at: ast.AST, value: object = None) -> tuple[str, list[Edit]]:
        """The value as code, with the definition that it needs."""
        if self.condition:
            switch = switches.new_switch(at, self.condition)
            return switch.text, list(switch.edits)
        value = value or self.values[0]
        return (edits.quoted(at, value) if isinstance(value, str) else str(value)), []

    def _replace(self, old: ast.expr, value: object = None) -> list[Edit]:
        if self._is_set(literal(old), cite(old)):
            return []
        new, setup = self.written(old, value)
        return [*setup, *edits.replace(old, new)]

    def add_to(self, call: ast.Call, keyword: str = "", value: object = None) -> list[Edit]:
        new, setup = self.written(call, value)
        return [*setup, *edits.set_keyword(call, keyword or self.keyword, new)]

    def in_sections(self, at: ast.AST, sections: list[Section], key: str = "") -> list[Edit]:
        key, found = key or self.keyword, []
        for section in sections:
            current, place = section.get(key) or "", module_of(at).project.place(section.site(key))
            if current.startswith("${"):
                name = current.strip("${}").rpartition(".")[2]
                others = (s for s in configs.sections(module_of(at), name) if s.get(name))
                if not (sources := [s for s in others if not str(s.get(name)).startswith("${")]):
                    raise NeedsFlag(f"make `{current}` `{self.values[0]}` ({place})")
                found += self.in_sections(at, sources, name)
            elif not self._is_set(current, place):
                self.require_opposite_off(section.get(self.opposite), section.path)
                if self.keyword == "bf16" and str(section.get("use_cpu")).lower() != "true":
                    raise NeedsFlag(f"set `{key}` to true in {place}, on a GPU that has bfloat16")
                found.append(section.set(key, self.values[0]))
        return found

    def _in_parser(self, option: ast.Call) -> list[Edit]:
        flag, default = flag_of(option), argument(option, None, "default")
        if argument(option, None, "action"):
            if literal(default) is True:
                return []
            raise NeedsFlag(f"pass {flag}")
        choices, kind = argument(option, None, "choices"), argument(option, None, "type")
        allowed = list(map(literal, getattr(choices, "elts", ())))
        fitting = [value for value in self.values if not choices or value in allowed]
        changes: list[Edit] = []
        if kind and last_name(kind) == "int":
            numbers: list[str | int] = [value for value in fitting if isinstance(value, int)]
            fitting, changes = numbers or fitting, [] if numbers else edits.replace(kind, "str")
        if not fitting:
            raise EditError(f"{flag} does not take `{self.values[0]}` ({cite(option)}); let it")
        if default is None:
            return [*changes, *self.add_to(option, "default", fitting[0])]
        if literal(default) is ...:
            return self.in_value(default)
        replaced = self._replace(default, fitting[0])
        return replaced and [*changes, *replaced]

    def _under_key(self, at: ast.AST, key: str) -> list[Edit]:
        module = module_of(at)
        if option := option_named(at, key):
            return self._in_parser(option)
        if found := [s for s in configs.sections(module, key) if s.get(key) is not None]:
            return self.in_sections(at, found, key)
        for default in _field_defaults(at, key):
            return self.in_value(default)
        raise NeedsFlag(f"set `{key}` to `{self.values[0]}` in its options")

    def in_value(self, given: ast.expr) -> list[Edit]:
        values = origin(given)
        if isinstance(given, ast.IfExp):
            instruction = instruction_for(given.test)
            if instruction and (changes := turn_on(given.test)):
                return [*changes, *replace(self, overrides=True).in_value(given.body)]
            chosen = {str(value) for value in constants(given.body) if value is not ...}
            if instruction and chosen - {*map(str, self.values)}:
                instruction += f", and make `{text(given.body)}` `{self.values[0]}`"
            if instruction:
                raise NeedsFlag(instruction)
            return []
        if key := next(filter(None, map(configs.key_of, values)), ""):
            return self._under_key(given, key)
        nodes = [value.node for value in values if isinstance(value, AllocationSite)]
        if len(values) == 1 and nodes and isinstance(nodes[0], ast.Constant):
            return self._replace(nodes[0])
        is_on = self.condition or any(literal(node) in self.values for node in nodes)
        if is_on and len(nodes) == len(values) and not instruction_for(given):
            return []
        raise NeedsFlag(f"make `{text(given)}` `{self.values[0]}` ({cite(given)})")

    def in_dictionary(self, display: ast.Dict) -> list[Edit]:
        entries = dict(zip(map(literal, display.keys), display.values, strict=True))
        if self.opposite in entries:
            self.require_opposite_off(literal(entries[self.opposite]), cite(display))
        if self.keyword in entries:
            return self.in_value(entries[self.keyword])
        new, setup = self.written(display)
        entry = f"{edits.quoted(display, self.keyword)}: {new}"
        if display.keys and display.keys[0]:
            return [*setup, *insert_item_before(display.keys[0], entry)]
        return [
            *setup,
            *edits.replace(display, f"{{{entry}{', ' * bool(display.keys)}{text(display)[1:]}"),
        ]

    def in_call(self, call: ast.Call) -> list[Edit]:
        if given := argument(call, None, self.keyword):
            return self.in_value(given)
        for packed in (keyword.value for keyword in call.keywords if keyword.arg is None):
            nodes = origin_nodes(packed)
            if len(nodes) == 1 and isinstance(nodes[0], ast.Dict):
                return self.in_dictionary(nodes[0])
            if len(nodes) == 1 and isinstance(nodes[0], ast.Call) and text(nodes[0].func) == "dict":
                return self.in_call(nodes[0])
            found = configs.sections_for(packed)
            if not found and option_named(call, self.keyword):
                return self._under_key(call, self.keyword)
            if not found:
                raise NeedsFlag(f"set `{self.keyword}` to `{self.values[0]}` in `{text(packed)}`")
            if self.condition and all(section.get(self.keyword) is None for section in found):
                for section in found:
                    self.require_opposite_off(section.get(self.opposite), section.path)
                new, setup = self.written(call)  # A config cannot ask what the machine has.
                return [
                    *setup,
                    *edits.wrap(packed, f"{{{edits.quoted(call, self.keyword)}: {new}, **", "}"),
                ]
            return self.in_sections(call, found)
        return self.add_to(call)


def _field_defaults(at: ast.AST, key: str) -> Iterator[ast.expr]:
    """The defaults of the dataclass fields of this name, in the program that runs `at`."""
    module = module_of(at)
    together = module.project.imports.together(module.path)
    for other in module.project.modules(p for p in module.project.mentioning(key) if p in together):
        for declared in other.all(ast.AnnAssign):
            value = declared.value if last_name(declared.target) == key else None
            if value := argument(value, None, "default") if isinstance(value, ast.Call) else value:
                yield value
