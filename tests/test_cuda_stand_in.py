"""The checks of `cuda_checks.py`, which run in one process of their own."""

import json
import os
import re
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from verify_support import need

pytestmark = pytest.mark.frameworks

CHECKS = Path(__file__).with_name("cuda_checks.py")


@pytest.fixture(scope="module")
def results():
    need("torch")
    environment = os.environ | {"OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""}
    environment |= {"HF_HUB_OFFLINE": "1", "GLOO_SOCKET_IFNAME": socket.if_indextoname(1)}
    done = subprocess.run([sys.executable, CHECKS], env=environment, capture_output=True, text=True)
    assert done.stdout.endswith("}\n"), done.stderr
    return json.loads(done.stdout.splitlines()[-1])


@pytest.mark.parametrize("name", re.findall(r"^def (check_\w+)", CHECKS.read_text(), re.MULTILINE))
def test_the_stand_in(results, name):
    assert results[name] is None, results[name]
