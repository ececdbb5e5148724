"""Runs each golden pair's check.py on the real frameworks, on its input and on its expected files.

test_golden.py shows that ampfix writes those files; this shows that they are the right ones.
"""

import json
import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
from golden_pairs import PAIRS, RUNTIMES, write_tree

pytestmark = pytest.mark.frameworks

QUIET = {
    "OMP_NUM_THREADS": "1",
    "TF_CPP_MIN_LOG_LEVEL": "3",
    "PYTHONDONTWRITEBYTECODE": "1",
    "CUDA_VISIBLE_DEVICES": "",
}


class Server:
    def __init__(self, runtime, log):
        modules, environment = RUNTIMES[runtime]
        if missing := [name for name in modules if not find_spec(name.partition(".")[0])]:
            stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
            stop(f"{missing[0]} is not installed; it comes with the `frameworks` extra")
        self.log = log
        with log.open("w") as errors:
            self.process = subprocess.Popen(
                [sys.executable, "-P", Path(__file__).with_name("check_server.py"), *modules],
                env=os.environ | QUIET | environment,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                text=True,
            )

    def run(self, check, files, folder):
        """The exit status and the output of `check`, run on `files`."""
        log = folder.with_suffix(".log")
        job = [str(check), str(write_tree(folder, files)), str(log)]
        print(json.dumps(job), file=self.process.stdin, flush=True)
        status = self.process.stdout.readline()
        assert status, f"the framework did not load:\n{self.log.read_text()}"
        return int(status), log.read_text(errors="replace")[-3000:]


@pytest.fixture(scope="module")
def server_for(tmp_path_factory):
    servers = {}

    def start(runtime):
        if runtime not in servers:
            servers[runtime] = Server(runtime, tmp_path_factory.mktemp(runtime) / "server.log")
        return servers[runtime]

    yield start
    for server in servers.values():
        server.process.communicate()


@pytest.mark.parametrize(
    ("pair", "runtime"),
    [
        pytest.param(pair, runtime, id=f"{pair.name}-{runtime}")
        for runtime in RUNTIMES
        for pair in PAIRS
        if runtime in pair.runs_on
    ],
)
def test_behaviour(pair, runtime, server_for, tmp_path):
    server = server_for(runtime)
    status, output = server.run(pair.check, pair.expected, tmp_path / "after")
    if status != 0:
        pytest.fail(f"check.py fails on the expected files:\n{output}", pytrace=False)
    if pair.changes:
        status, output = server.run(pair.check, pair.input, tmp_path / "before")
        outcome = {0: "passes", 1: "fails"}.get(status, f"dies with status {status}")
        assert outcome == pair.before, f"check.py {outcome} on the input:\n{output}"
