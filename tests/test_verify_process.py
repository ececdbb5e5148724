"""How `verify` runs a program and ends it. None of this needs a framework."""

import ast
import json
import os
import py_compile
import signal
import subprocess
import sys
import time
import venv
from pathlib import Path

import psutil
import pytest
from verify_support import AMPFIX, ampfix, contents, probe, verify, write

from ampfix.verify.coverage import Coverage
from ampfix.verify.probe import launch

SEES = """
    import inspect, json, random, sys
    import helper

    facts = [sys.argv, __name__, __file__, __package__, sys.path[0], sys.modules[__name__].helper.N]
    print(json.dumps(facts))
"""


def python(folder, *command):
    done = subprocess.run([sys.executable, "-B", *command], cwd=folder, capture_output=True)
    return done.stdout.decode()


@pytest.mark.parametrize("command", [["app/train.py"], ["-m", "app.train"], ["-m", "app"]])
def test_a_program_sees_what_python_would_show_it(tmp_path, command):
    files = {"app/train.py": SEES, "app/__main__.py": SEES, "app/__init__.py": ""}
    write(tmp_path, files | {"app/helper.py": "N = 'sibling'", "helper.py": "N = 'top'"})
    command = [*command, "--steps", "-m", "a b"]
    run, _ = probe(tmp_path, *command)
    assert json.loads(run.printed) == json.loads(python(tmp_path, *command))


def test_served_text_wins_over_the_disk_and_its_caches_and_nothing_is_written(tmp_path):
    main = """
        import inspect, multiprocessing, runpy
        import helper, plain

        if __name__ == "__main__":
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                print(pool.apply(helper.word), helper.word(), runpy.run_path("helper.py")["word"]())
            print(inspect.getsource(helper.word), "disk")
    """
    helper = "def word():\n    return 'disk'\n"
    write(tmp_path, {"train.py": main, "helper.py": helper, "plain.py": ""})
    unchecked = py_compile.PycInvalidationMode.UNCHECKED_HASH
    py_compile.compile(str(tmp_path / "helper.py"), invalidation_mode=unchecked)
    before = contents(tmp_path)
    overrides = {"train.py": main, "helper.py": helper}
    run, _ = probe(
        tmp_path, "train.py", overrides={k: v.replace("disk", "new") for k, v in overrides.items()}
    )
    assert " ".join(run.printed.split()) == "new new new def word(): return 'new' new"
    assert run.loaded == {"train.py", "helper.py", "plain.py"}
    assert contents(tmp_path) == before


def test_an_error_in_served_text_is_placed_in_the_file_on_disk(tmp_path):
    write(tmp_path, {"train.py": "import lib\nlib.f(1)\n", "lib.py": "def f(x):\n    x / 0\n"})
    overrides = {"lib.py": "import os\n\ndef f(x):\n    if os:\n        float(x) / 0\n"}
    run, _ = probe(tmp_path, "train.py", overrides=overrides)
    assert list(map(str, run.crash.trace)) == ["train.py:2", "lib.py:2"]


def test_a_script_that_starts_without_the_probe_is_reported(tmp_path):
    script = """
        import os, subprocess, sys

        os.system(f"cd jobs && {sys.executable} score.py")
        subprocess.run(f"{sys.executable} -m jobs.export", shell=True)
        subprocess.run(["sh", "run.sh", sys.executable])
        subprocess.run([sys.executable, "followed.py"])
    """
    names = ["jobs/export.py", "jobs/score.py", "plot.py"]
    files = dict.fromkeys([*names, "followed.py"], "") | {"run.sh": "PYTHONPATH=. $1 plot.py"}
    write(tmp_path, files | {"train.py": script})
    run, _ = probe(tmp_path, "train.py")
    assert list(run.unprobed_scripts) == names
    assert f"names {', '.join(names)}." in " ".join(Coverage.of(run, run).sentences())


def test_every_run_gets_the_same_random_numbers(tmp_path):
    script = (
        "import random\nrandom.seed()\nprint(random.random(), random.Random().random(), hash('a'))"
    )
    write(tmp_path, {"train.py": script})
    first, second = (probe(tmp_path, "train.py")[0].printed for _ in range(2))
    assert first == second
    assert len(set(first.split())) == 3


@pytest.mark.parametrize(
    ("script", "summary"),
    [
        ("import sys\nsys.exit(0)", None),
        ("import sys\nsys.exit('no data')", "SystemExit: no data"),
        ("import os\nos._exit(3)", "SystemExit: 3"),
        ("import os\nos.kill(os.getpid(), 9)", "Signal: ended by SIGKILL"),
        ("input()", "EOFError: EOF when reading a line"),
        ("def f(:\n", "SyntaxError: invalid syntax (train.py, line 1)"),
        ("import threading\nthreading.Thread(target=lambda: [][0]).start()", "IndexError: list"),
    ],
)
def test_each_way_to_end_is_told_apart(tmp_path, script, summary):
    write(tmp_path, {"train.py": script})
    run, _ = probe(tmp_path, "train.py")
    assert run.crash.summary.startswith(summary) if summary else run.status == "ok"


def test_a_program_without_a_model_fails_and_its_output_stays_out_of_the_json(tmp_path):
    write(tmp_path, {"train.py": "import os\nprint('{')\nos.system('echo }')"})
    report = verify(tmp_path, "--", "train.py")
    assert [run["status"] for run in report["runs"]] == ["ok"] * 3
    assert "never took effect" in report["problems"][0]
    with_shown_paths = ampfix(tmp_path, "verify", "--format=json", "--show-output", "train.py")
    assert (json.loads(with_shown_paths.stdout)["ok"], with_shown_paths.stderr) == (
        False,
        "{\n}\n" * 2,
    )


def test_the_programs_text_cannot_act_on_the_terminal(tmp_path):
    write(tmp_path, {"train.py": r"print('\x1b[2Jbye'); raise SystemExit('\x1b]0;title\x07')"})
    done = ampfix(tmp_path, "verify", "--show-output", "--", "train.py")
    assert done.stdout.count("failed at train.py:1") == 1
    assert "does not work in float32 either" in done.stdout
    assert "bye" in done.stdout
    assert "\x1b" not in done.stdout + done.stderr


BREEDS = """
    import os, signal, subprocess, sys, time

    if os.environ.get("PYTHONPATH", "").endswith("site"):
        import jax  # The run is then a fork.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    open("train.py", "w").close()
    sleep = [sys.executable, "-c", "import time; time.sleep(120)"]
    pids = [subprocess.Popen(sleep, start_new_session=apart).pid for apart in (False, True)]
    if os.fork() == 0:
        pids += [subprocess.Popen(sleep, start_new_session=True).pid, os.getppid()]
        with open("../open/pids.new", "w") as file:
            print(*pids, file=file)
        os.rename("../open/pids.new", "../open/pids")
        os._exit(0)
    os.wait()
    time.sleep(int(sys.argv[1]))
"""
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux can find orphans")


def living(folder):
    pids = (folder / "open/pids").read_text().split()
    assert len(pids) == 4
    return [pid for pid in pids if os.path.exists(f"/proc/{pid}")]


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@on_linux
@pytest.mark.parametrize(("sleep", "timeout", "status"), [("0", 60, "ok"), ("120", 3, "timeout")])
def test_no_child_outlives_its_run(tmp_path, sleep, timeout, status):
    write(tmp_path, {"app/train.py": BREEDS, "open/empty": ""})
    run, _ = probe(
        tmp_path / "app", "train.py", sleep, timeout=timeout, writable=[tmp_path / "open"]
    )
    assert (run.status, living(tmp_path)) == (status, [])


@on_linux
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
@pytest.mark.parametrize("path", ["none", "site"])
def test_no_child_and_no_change_outlives_ampfix(tmp_path, stop, path):
    write(tmp_path, {"app/train.py": BREEDS, "open/empty": "", "site/jax.py": ""})
    before = contents(tmp_path / "app")
    environment = os.environ | {"TMPDIR": str(tmp_path), "PYTHONPATH": str(tmp_path / path)}
    command = [*AMPFIX, "verify", "--allow-write=../open", "--", "train.py", "120"]
    with subprocess.Popen(
        command,
        cwd=tmp_path / "app",
        env=environment,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        wait_until((tmp_path / "open/pids").exists)
        assert living(tmp_path)
        family = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(stop)
    assert process.returncode == (130 if stop == signal.SIGINT else -stop)
    wait_until(lambda: not living(tmp_path) and not list(tmp_path.glob("ampfix-verify-*")))
    wait_until(lambda: all(map(has_ended, family)))
    assert contents(tmp_path / "app") == before


def test_a_timeout_fails_the_command(tmp_path):
    write(tmp_path, {"train.py": "import time\ntime.sleep(120)"})
    report = verify(tmp_path, "--timeout", "0.2", "--", "train.py")
    assert ([run["status"] for run in report["runs"]], report["ok"]) == (["timeout"] * 3, False)


def one_line(done):
    assert (done.returncode, done.stdout) == (2, "")
    [line] = done.stderr.splitlines()
    return line


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "name the program"),
        (["--", "absent.py"], "no such script: absent.py"),
        (["--", "."], "is a folder"),
        (["--", "python", "train.py"], "--python"),
        (["--", "a.ipynb"], "not a notebook"),
        (["--", "-m"], "name of a module"),
        (["--", "-m", "absent.train"], "no module named absent.train"),
        (["--python", "absent", "--", "train.py"], "no such interpreter: absent"),
        (["--python", "true", "--", "train.py"], "does not start as Python"),
        (["--steps", "0", "--", "train.py"], "--steps"),
        (["--tolerance", "nan", "--", "train.py"], "finite"),
        (["--record", "absent/record.json", "--", "train.py"], "no folder absent"),
        (["--record", "train.py", "--", "train.py"], "a source file"),
        (["--observed", "train.py", "--", "train.py"], "not a record"),
        (["--plot", "losses.txt", "--", "train.py"], ".png"),
    ],
)
def test_bad_input_gets_one_line(tmp_path, arguments, cause):
    write(tmp_path, {"train.py": "print('ran')"})
    if "a.ipynb" in arguments:
        write(tmp_path, {"a.ipynb": "{"})
    assert cause in one_line(ampfix(tmp_path, "verify", "--show-output", *arguments))


def test_an_interpreter_needs_no_ampfix_and_a_missing_framework_gets_one_line(tmp_path):
    venv.create(tmp_path / "bare", symlinks=os.name != "nt")
    bare = str(next(tmp_path.glob("bare/*/python")))
    write(tmp_path, {"app/train.py": "import torch", "app/other.py": "import ampfix"})
    line = one_line(ampfix(tmp_path / "app", "verify", "--python", bare, "--", "train.py"))
    assert f"torch is not installed for {bare}" in line
    assert probe(tmp_path / "app", "other.py", python=bare)[0].crash.missing == "ampfix"


def test_the_probe_is_written_in_python_3_9():
    for file in Path(launch.__file__).parent.glob("*.py"):
        tree = ast.parse(file.read_text(encoding="utf-8"), feature_version=(3, 9))
        nodes = list(ast.walk(tree))
        names = [alias.name for n in nodes if isinstance(n, ast.Import) for alias in n.names]
        names += [n.module for n in nodes if isinstance(n, ast.ImportFrom) and not n.level]
        assert {name.partition(".")[0] for name in names} <= sys.stdlib_module_names


def test_help_warns_of_side_effects(tmp_path):
    assert "side effects happen" in " ".join(ampfix(tmp_path, "verify", "--help").stdout.split())
