"""The list of programs follows what the rules do, on whichever turn they do it."""

from support import after, workspace

from ampfix import edits, engine
from ampfix.results import Program
from ampfix.rule import Fix, Proposal, Rule
from ampfix.settings import Settings


def test_a_refusal_that_a_later_rule_frees_is_listed_as_enabled():
    def switch(project, module):
        for node in module.names.get("off", ()):
            is_free = "obstacle" not in module.names
            yield Proposal(
                node, "It is off.", Fix.of(edits.replace(node, "on")) if is_free else None
            )

    def account(project):
        for module in project.modules(project.paths):
            fixes = tuple(project.place(p.at) for p in switch(project, module) if p.fix)
            yield Program(module.path, "enabled" if fixes else "refused", "Why.", fixes)

    def clear(project, module):
        for node in module.names.get("obstacle", ()):
            yield Proposal(node, "It is in the way.", Fix.of(edits.replace(node, "clear")))

    rules = [
        Rule("switch", "Summary.\n\nWhy.", switch, triggers=("off",), account=account),
        Rule("clear", "Summary.\n\nWhy.", clear, triggers=("obstacle",)),
    ]
    result = engine.run(workspace("y = off + obstacle\n"), rules, Settings())
    assert after(result) == "y = on + clear\n"
    assert [program.state for program in result.programs] == ["enabled"]
