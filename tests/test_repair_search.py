"""How `ampfix repair` searches, ends and refuses. A script stands in for the runs."""

import sys
from dataclasses import replace

import pytest
from repositories import git, plain_environment  # noqa: F401
from verify_support import ampfix, contents, write

from ampfix import api
from ampfix.codemods import enable_amp
from ampfix.codemods.keras import layer_dtype, pin_output
from ampfix.edits import insert_before
from ampfix.repair.repairer import Repairer
from ampfix.repair.search import Budget
from ampfix.results import Place
from ampfix.rule import Fix, Proposal, Rule
from ampfix.settings import Observations, Settings
from ampfix.sources.discovery import discover
from ampfix.verify.causes import Cause
from ampfix.verify.gain import Gain
from ampfix.verify.launcher import RunPlan
from ampfix.verify.operations import Operand, OpTrace, Retry
from ampfix.verify.positions import Site
from ampfix.verify.runs import Crash, Layer, Run
from ampfix.verify.shadow_results import ShadowResults
from ampfix.verify.verifier import Reference, Verdict

SOURCE = "import torch\nfirst = 1 - a\nsecond = 1 - b\n"


class Scripted:
    """Blames the line that `blame` gives for a text, and passes the text if it gives none."""

    show_path = str
    observed = Observations()
    precision = "bfloat16"
    refused = ()
    failed_commands = {}  # noqa: RUF012

    def __init__(self, folder, blame, half_work):
        write(folder, {"a.py": SOURCE, "other.py": SOURCE})
        self.workspace, self.blame, self.half_work = discover([folder]), blame, half_work

    def reference(self, sources):
        crash = Crash("KeyError", "") if b"# Harm" in sources.get("a.py", b"") else None
        run = Run("float32", trains=True, loaded=frozenset(["a.py"]), crash=crash)
        return Reference(run, run, RunPlan(1))

    def run_instrumented(self, _sources, _wide, _float32):
        seen = OpTrace([Operand(0, None, "bfloat16", "torch")], {"bfloat16"})
        return Run("retrying", operations={0: seen, 1: seen})

    def check(self, sources, _reference, _findings=()):
        text = sources.get("a.py", SOURCE.encode()).decode()
        half = self.half_work if "float()" in text else 100
        work = {"bfloat16": half, "float32": 100 - half}
        run = Run("mixed", half=("bfloat16",), shadows=ShadowResults(work=work))
        if "# Harm" in text:
            return Verdict(replace(run, crash=Crash("KeyError", "")), ("it crashes",))
        if (word := self.blame(text)) is None:
            return Verdict(run, gain=Gain(run.half_share))
        line = next(n for n, each in enumerate(text.splitlines(), 1) if each.startswith(word))
        site = Site(Place("a.py", line), "a.py", (line, 0, line, 1), line)
        return Verdict(run, ("it drifts",), (Cause("drift", site, "it is off"),))


def repair(folder, blame, rounds=30, half_work=100, review=None, rules=()):
    verifier = Scripted(folder, blame, half_work)
    repairer = Repairer(
        verifier, rules, Settings(enable="bfloat16"), Budget(rounds, 60), review=review
    )
    done = repairer.repair(timing=False)
    files = done.result.files
    return done, files["a.py"].after.decode() if files else SOURCE


def both_are_needed(text):
    return "first" if "a.float" not in text else None if "b.float" in text else "second"


def test_faults_are_mended_in_turn_and_placed_in_the_file_on_disk(tmp_path):
    done, text = repair(tmp_path, both_are_needed)
    assert done.ok
    assert text.count(".float()") == text.count("# float32:") == 2
    assert [str(finding.place) for finding in done.result.findings] == ["a.py:2", "a.py:3"]


def test_an_edit_that_a_later_one_overtakes_is_dropped(tmp_path):
    done, text = repair(tmp_path, lambda t: None if "b.float" in t else both_are_needed(t))
    assert done.ok
    assert "first = 1 - a\n" in text
    assert "b.float()" in text


def test_a_fix_that_does_not_help_is_not_kept(tmp_path):
    done, text = repair(tmp_path, lambda _text: "first")
    assert (done.ok, done.limit, text) == (False, None, SOURCE)
    assert done.rounds[-1] == "with edits at a.py:2: it drifts"


def test_holding_the_model_in_float32_is_no_repair(tmp_path):
    done, text = repair(tmp_path, lambda t: None if "a.float" in t else "first", half_work=2)
    assert (done.ok, text) == (False, SOURCE)
    assert "only 2% of the work in half" in done.rounds[-1]


def test_the_rounds_end_the_search_and_its_progress_is_kept(tmp_path):
    done, text = repair(tmp_path, both_are_needed, rounds=4)
    assert (done.ok, done.limit) == (False, "the limit of 4 rounds was reached")
    assert len(done.rounds) == 4
    assert text.count(".float()") == 1


def test_what_a_review_leaves_is_verified_again(tmp_path):
    done, text = repair(tmp_path, both_are_needed, review=lambda o: ("yes", "no")[o.number - 1])
    assert not done.ok
    assert text.count(".float()") == 1


def test_a_review_is_shown_the_lines_of_the_file_on_disk(tmp_path):
    def add_header(_project, module):
        first = module.tree.body[0]
        if module.source.code.startswith(b"import"):
            yield Proposal(first, "It has none.", Fix.of(insert_before(first, ["# Header"])))

    def review(offer):
        places.extend(str(finding.place) for finding in offer.findings)
        return "yes"

    places, rule = [], Rule("header", "Add a header.", add_header, triggers=("first",))
    assert repair(tmp_path, both_are_needed, review=review, rules=[rule])[0].ok
    assert places == ["a.py:1", "a.py:2", "a.py:3"]


@pytest.mark.parametrize("is_declared", [False, True])
def test_a_rule_that_breaks_a_working_program_is_left_out(tmp_path, is_declared):
    def adding(word, line):
        def check(_project, module):
            if word.encode() not in module.source.code:
                at = module.tree.body[line]
                fix = Fix.of(insert_before(at, [f"# {word}"]), changes_float32=is_declared)
                yield Proposal(at, "It has none.", fix)

        return Rule(word.lower(), "Add a comment.", check, triggers=("first",))

    done, text = repair(tmp_path, lambda _text: None, rules=[adding("Harm", 1), adding("Help", 2)])
    assert done.ok and "# Help" in text and "# Harm" not in text
    assert any("fixes of harm were left out" in note for note in done.notes)


def test_a_plain_bug_is_refused_and_nothing_is_written(tmp_path):
    write(tmp_path, {"train.py": "widths = [1]\nprint(widths[0] + widths[2])\n"})
    before = contents(tmp_path)
    options = "--in-place", "--keep-partial", "--python", sys.executable
    done = ampfix(tmp_path, "repair", *options, "--", "train.py")
    assert done.returncode == 1
    assert "Refused: the program does not work in float32 either" in done.stdout
    assert "train.py:2: IndexError: list index out of range" in done.stdout
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    ("options", "is_git", "said"),
    [
        ([], False, "not in a git repository; use --in-place or --dry-run"),
        (["--in-place", "--dry-run"], False, "give only one of"),
        ([], True, "the program loads train.py, which has uncommitted changes"),
    ],
)
def test_bad_input_is_named(tmp_path, options, is_git, said):
    if is_git:
        git(tmp_path, "init", "--quiet")
        git(tmp_path, "commit", "--quiet", "--allow-empty", "--message", "Start")
    write(tmp_path, {"train.py": "print(1)\n"})
    done = ampfix(tmp_path, "repair", *options, "--python", sys.executable, "--", "train.py")
    assert done.returncode == 2
    assert said in done.stderr


@pytest.mark.parametrize(("name", "status"), [("config.yaml", 2), ("unread.yaml", 1)])
def test_a_branch_needs_the_configs_that_the_program_reads_committed(tmp_path, name, status):
    files = {"train.py": "open('config.yaml').close()\n", "config.yaml": "", "unread.yaml": ""}
    write(tmp_path, files)
    git(tmp_path, "init", "--quiet")
    git(tmp_path, "add", ".")
    git(tmp_path, "commit", "--quiet", "--message", "Start")
    write(tmp_path, {name: "amp: true\n"})
    done = ampfix(tmp_path, "repair", "--python", sys.executable, "--", "train.py")
    assert done.returncode == status
    assert (f"loads {name}, which has uncommitted" in done.stderr) == (status == 2)


def test_a_time_limit_that_is_spent_at_once_ends_after_the_first_run(tmp_path):
    verifier = Scripted(tmp_path, both_are_needed, 100)
    done = Repairer(verifier, (), Settings(), Budget(30, 1e-9)).repair(timing=False)
    assert (done.ok, len(done.rounds)) == (False, 1)
    assert "seconds was reached" in done.limit


@pytest.mark.parametrize(("crashes", "casts"), [(("a",), 1), (("a", "b"), 2)])
def test_a_cast_goes_again_if_the_program_catches_the_error_itself(tmp_path, crashes, casts):
    def check(sources, _reference, _findings=()):
        text = sources.get("a.py", b"").decode()
        if all(f"{name}.float()" in text for name in crashes):
            return Verdict(Run("mixed"))
        return Verdict(Run("mixed", crash=Crash("TypeError", "")), ("it crashes",))

    operands = (Operand(0, None, "bfloat16", "torch"),)
    retries = tuple(
        Retry(number, "cast", "float32", operands, "TypeError", "") for number in (0, 1)
    )
    verifier = Scripted(tmp_path, None, 100)
    write(tmp_path, {"a.py": "f(a)\ntry:\n    g(b)\nexcept TypeError:\n    pass\n"})
    verifier.workspace, verifier.check = discover([tmp_path]), check
    verifier.run_instrumented = lambda *_: Run("retrying", retries=retries)
    done = Repairer(verifier, (), Settings(), Budget(30, 60)).repair(timing=False)
    assert (done.ok, len(done.result.findings)) == (True, casts)


def test_a_run_refutes_a_float64_default_that_reading_has_to_assume(tmp_path):
    program = """
        import torch

        def use(dtype):
            torch.set_default_dtype(dtype)

        model = torch.nn.Linear(2, 1)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for x in torch.rand(4, 2):
            loss = model(x).sum()
            loss.backward()
            optimizer.step()
    """
    write(tmp_path, {"train.py": program})
    read = Settings(enable="bfloat16")
    seen = replace(read, observed=Observations(is_float32=True))
    assert [bool(api.analyse([tmp_path], each).result.files) for each in (read, seen)] == [
        False,
        True,
    ]


@pytest.mark.parametrize(("passes_unpinned", "pins"), [(True, 0), (False, 1)])
def test_a_pin_that_takes_much_work_out_of_half_stays_only_if_needed(
    tmp_path, passes_unpinned, pins
):
    def check(sources, _reference, _findings=()):
        is_pinned = b"float32" in sources.get("a.py", b"")
        problems = () if is_pinned or passes_unpinned else ("it drifts",)
        site = Site(Place("a.py", 2), "a.py", (2, 0, 2, 1), 2)
        run = Run("mixed", layers=(Layer("dense", "Dense", site, has_weights=True),))
        return Verdict(run, problems, gain=Gain(0.2 if is_pinned else 1.0))

    verifier = Scripted(tmp_path, None, 100)
    write(tmp_path, {"a.py": "import keras\nm = keras.Sequential([keras.layers.Dense(9)])\n"})
    verifier.workspace, verifier.check = discover([tmp_path]), check
    done = Repairer(verifier, [pin_output.RULE], Settings(), Budget(30, 60)).repair(timing=False)
    assert (done.ok, len(done.result.files), len(done.rounds)) == (True, pins, 3)


@pytest.mark.parametrize(("passes_uncast", "casts"), [(True, 0), (False, 5)])
def test_many_casts_from_reading_give_way_to_a_shorter_repair(tmp_path, passes_uncast, casts):
    def check(sources, _reference, _findings=()):
        passes = passes_uncast or b"dtype" in sources.get("a.py", b"")
        return Verdict(Run("mixed"), () if passes else ("it drifts",))

    verifier = Scripted(tmp_path, None, 100)
    head = "import tensorflow as tf\nclass A(tf.keras.layers.Layer):\n  def call(self, x):\n"
    write(tmp_path, {"a.py": head + "    x = x + tf.ones(3)\n" * 5})
    verifier.workspace, verifier.check = discover([tmp_path]), check
    done = Repairer(verifier, [layer_dtype.RULE], Settings(), Budget(30, 60)).repair(timing=False)
    assert (done.ok, len(done.result.findings)) == (True, casts)


EPOCH = """
    import torch

    def epoch(model, optimizer):
        for x in torch.rand(4, 2):
            model(x).sum().backward()
            optimizer.step()
"""
CALLER = """
    import torch
    from engine import epoch

    model = torch.nn.Linear(2, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for _ in range(3):
        epoch(model, optimizer)
"""


def enabled_in_float16(folder, other):
    """The new texts and the messages, for a run that loads all but `other.py`."""
    verifier = Scripted(folder, lambda _text: None, 100)
    write(folder, {"a.py": CALLER, "engine.py": EPOCH, "other.py": other})
    run = Run("float32", trains=True, loaded=frozenset(["a.py", "engine.py"]))
    verifier.workspace = discover([folder])
    verifier.reference = lambda _sources: Reference(run, run, RunPlan(1))
    repairer = Repairer(verifier, [enable_amp.RULE], Settings(enable="float16"), Budget(30, 60))
    result = repairer.repair(timing=False).result
    texts = {path: change.after.decode() for path, change in result.files.items()}
    return texts, [finding.message for finding in result.findings]


@pytest.mark.parametrize(("other", "parameter"), [("", ", scaler"), (CALLER, "")])
def test_a_signature_stays_if_a_file_that_was_not_run_calls_it(tmp_path, other, parameter):
    write(tmp_path, {f"more/m{n}.py": "" for n in range(301)} | {"api.py": "from engine import *"})
    other = other.replace("engine", "api")
    texts, _ = enabled_in_float16(tmp_path, other)
    assert f"def epoch(model, optimizer{parameter}):" in texts["engine.py"]
    assert "other.py" not in texts


def test_a_checkpoint_in_a_file_that_was_not_run_does_not_hold_the_switch_back(tmp_path):
    saving = CALLER + '    torch.save({"optimizer": optimizer.state_dict()}, "last.pt")\n'
    texts, (message,) = enabled_in_float16(tmp_path, saving)
    assert "torch.autocast" in texts["engine.py"]
    assert "Add the scaler's state to the checkpoint at other.py:8 yourself." in message
