"""Which loops are cut once the steps are spent."""

import ast
from textwrap import dedent

import pytest

from ampfix.verify.probe.loops import Loops, with_cuts


class ThreeSteps:
    taken = 0

    def step(self):
        self.taken += 1

    def count(self):
        return self.taken

    def must_cut(self, since):
        return self.taken > since and self.taken >= 3


@pytest.mark.parametrize(
    ("program", "seen"),
    [
        (
            """
            for epoch in range(99):
                for batch in range(2):
                    step()
                for batch in range(5):
                    see(epoch)
            """,
            [0] * 5 + [1] * 5,
        ),
        (
            """
            def batches():
                while True:
                    yield int()
            feed = batches()
            for _ in feed:
                step()
            see(next(feed))
            """,
            [0],
        ),
        ("while True:\n    step()\n    see(0)\nsee(1)", [0, 0, 0, 1]),
        ("for _ in range(9):\n    step()\nelse:\n    see('else')", ["else"]),
        (
            """
            for epoch in range(99):
                for phase in ["train", "validate"]:
                    for batch in range(9):
                        phase == "train" and step()
                    see(phase)
            """,
            ["train", "validate"],
        ),
        ("for n in range(1000):\n    step()\n    if n % 100 == 99:\n        see(n)", [999]),
        (
            """
            kept = []
            for n in range(1000):
                kept.append(step())
                if n > 1:
                    see(kept[n])
            """,
            [None],
        ),
    ],
)
def test_training_loops_end_and_all_else_runs(program, seen):
    steps, found = ThreeSteps(), []
    code = compile(with_cuts(ast.parse(dedent(program)), "a.py"), "a.py", "exec")
    exec(code, {"__ampfix_loops__": Loops(steps), "step": steps.step, "see": found.append})
    assert found == seen
