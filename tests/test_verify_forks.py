"""When a run is forked from a process that has imported the framework, and when it is not.

The probe patches nothing in `jax` alone, so a stand-in of that name makes these tests cheap.
"""

import json
import os
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest
from verify_support import contents, need, write

from ampfix.sources.discovery import discover
from ampfix.verify.launcher import Launcher, RunPlan
from ampfix.verify.program import Program

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks runs")

FRAMEWORK = """
import os
import companion

IMPORTER, SETTINGS = os.getpid(), [os.environ.get(name) for name in ("JAX_MODE", "THREADS")]
os.environ["SET_BY_FRAMEWORK"] = "yes"
state = []
"""
REPORT = """
import json, os, jax
print(json.dumps({"forked": jax.IMPORTER != os.getpid(), "importer": jax.IMPORTER, "facts": %s}))
"""


@pytest.fixture
def launch(tmp_path, monkeypatch):
    @contextmanager
    def launcher(files, framework="", timeout=120):
        write(tmp_path / "site", {"jax/__init__.py": FRAMEWORK + framework, "companion.py": ""})
        write(tmp_path / "app", files)
        monkeypatch.chdir(tmp_path / "app")
        monkeypatch.setenv("PYTHONPATH", f"{tmp_path / 'site'}:lib")
        program, workspace = Program.of(["train.py"], sys.executable), discover([Path.cwd()])
        with (
            tempfile.TemporaryDirectory() as scratch,
            Launcher(program, workspace, Path(scratch), timeout) as opened,
        ):
            yield opened

    return launcher


def report(launcher, script=None, **plan):
    outcome = launcher.run(RunPlan(5, {"train.py": script.encode()} if script else {}, **plan))
    assert outcome.status == 0, outcome.output
    return json.loads(outcome.output.splitlines()[-1])


def test_runs_share_one_import_and_nothing_else(launch, tmp_path):
    script = """
import importlib.util, os, sys, tempfile
assert importlib.util.find_spec("jax") and "jax" not in sys.modules
assert "SET_BY_FRAMEWORK" not in os.environ and sys.stdin.read() == ""
import jax, own
jax.state.append(1)
for name in ("data.txt", own.__file__ + ".log", tempfile.gettempdir() + "/ampfix-test-note"):
    with open(name, "a+") as file:
        file.write("x"), file.seek(0), jax.state.append(file.read())
jax.state.append(os.system("echo x > %s") != 0)
jax.state += [os.getsid(0) == os.getpid(), os.environ["PWD"] == os.getcwd()]
jax.state += [os.environ["SET_BY_FRAMEWORK"], len(os.listdir("/proc/self/fd"))]
"""
    outside = tmp_path / "outside"
    outside.write_text("kept")
    unseen_path = f"$(echo {str(outside).replace('/', ':')} | tr : /)"
    files = {
        "train.py": script % unseen_path + REPORT % "jax.state",
        "lib/own.py": "",
        "data.txt": "d",
    }
    with launch(files) as launcher:
        before = contents(tmp_path)
        first, second = report(launcher), report(launcher)
        fresh = report(launcher, "import sys; sys.path.append('x')\n" + files["train.py"])
    assert first == second and first["forked"] and not psutil.pid_exists(first["importer"])
    assert first["facts"][:-1] == [1, "dx", "x", "x", True, True, True, "yes"]
    assert (fresh["forked"], fresh["facts"]) == (False, first["facts"])
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    ("start", "framework", "is_forked", "facts"),
    [
        ("import os; os.environ['JAX_MODE'] = 'a'", "", True, ["a", None]),
        ("import os; os.environ['THREADS'] = '2'", "", False, [None, "2"]),
        ("import sys; sys.path.insert(0, 'vendor')", "", False, [None, None]),
        ("import sys; sys.modules['companion'] = object()", "", False, [None, None]),
        ("", "import threading\nthreading.Timer(9, int).start()\n", False, [None, None]),
        ("", "device = open(os.devnull)\n", False, [None, None]),
        ("", "try:\n    import optional\nexcept ImportError:\n    pass\n", False, [None, None]),
        ("", "import own\n", False, [None, None]),
    ],
)
def test_a_run_starts_afresh_where_a_fork_could_differ(launch, start, framework, is_forked, facts):
    script = start + REPORT % "jax.SETTINGS" + "os._exit(0)"
    with launch({"train.py": script, "optional.py": "", "lib/own.py": ""}, framework) as launcher:
        found = report(launcher)
    assert (found["forked"], found["facts"]) == (is_forked, facts)


@pytest.mark.parametrize(
    "start",
    ["import numpy.random", "import random, numpy; random.seed(7); numpy.random.seed(7)"],
)
def test_an_import_that_draws_random_numbers_leaves_the_same_ones(launch, start):
    need("numpy")
    draws = "import random, numpy\nrandom.random(), numpy.random.rand()\n"
    script = start + REPORT % "[jax.random.random(), jax.numpy.random.rand()]"
    with launch({"train.py": script}, draws) as launcher:
        forked = report(launcher)
        fresh = report(launcher, f"import sys; sys.path.append('x')\n{script}")
    assert (forked["forked"], fresh["forked"], forked["facts"]) == (True, False, fresh["facts"])


def test_an_edit_before_the_import_is_honoured(launch):
    script = REPORT % "jax.SETTINGS"
    with launch({"train.py": script}) as launcher:
        assert report(launcher)["forked"]
        edited = report(launcher, f"import os; os.environ['JAX_MODE'] = 'b'{script}")
    assert (edited["forked"], edited["facts"]) == (False, ["b", None])


def test_a_lazy_import_starts_afresh(launch):
    script = """
import importlib.util, sys
spec = importlib.util.find_spec("jax")
spec.loader = importlib.util.LazyLoader(spec.loader)
module = sys.modules["jax"] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(module)
module.state
"""
    with launch({"train.py": script + REPORT % 0}) as launcher:
        assert not report(launcher)["forked"]


def test_a_forked_run_ends_as_any_other_and_the_next_goes_on(launch):
    breeds = """
import jax, os, subprocess, time
print(os.getpid(), subprocess.Popen(["sleep", "120"], start_new_session=True).pid)
"""
    with launch({"train.py": REPORT % 0}) as launcher:
        server = report(launcher)["importer"]
        for end, status in [("", 0), ("os._exit(3)", 3), ("os.kill(os.getpid(), 11)", 139)]:
            outcome = launcher.run(RunPlan(5, {"train.py": (breeds + end).encode()}))
            assert outcome.status == status
            assert not any(psutil.pid_exists(int(pid)) for pid in outcome.output.split())
        launcher.timeout = 2
        outcome = launcher.run(RunPlan(5, {"train.py": f"{breeds}time.sleep(120)".encode()}))
        assert outcome.timed_out
        assert not any(psutil.pid_exists(int(pid)) for pid in outcome.output.split())
        launcher.timeout = 120
        assert report(launcher)["importer"] == server
        os.kill(server, 9)
        assert not report(launcher)["forked"]


def test_a_timeout_ends_an_import_that_hangs(launch):
    with launch({"train.py": "import jax"}, "import time; time.sleep(120)", timeout=2) as launcher:
        assert launcher.run(RunPlan(5)).timed_out


def test_torch_draws_the_same_numbers_in_a_fork_and_is_timed_with_its_compiler(launch):
    need("torch")
    script = """
import json, os, random, numpy, torch
x = torch.randn(300, 300)
facts = [random.random(), numpy.random.rand(), (x @ x).sum().item(), torch.get_num_threads()]
%s
plan = open("/proc/self/cmdline").read().split("\\0")[2]  # A fork's is the server's.
print(json.dumps({"forked": os.path.dirname(plan) not in os.getcwd(), "facts": facts}))
"""
    compiles = "torch.compile(abs, backend='eager'); facts.append(torch._dynamo.config.disable)"
    with launch({"train.py": script % ""}) as launcher:
        forked = report(launcher, times=True)
        fresh = report(launcher, script % compiles, times=True)
    assert (forked["forked"], fresh["forked"]) == (True, False)
    assert fresh["facts"] == [*forked["facts"], False]
