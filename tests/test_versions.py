"""Reading a framework's versions from a repository's files, and from --target."""

import pytest
from golden_pairs import write_tree

from ampfix.analysis.frameworks.versions import Requirement, requirements
from ampfix.analysis.project import Repository
from ampfix.overlay import Overlay
from ampfix.settings import Settings
from ampfix.sources.discovery import discover

PIN = [((2, 1, 0), (2, 1, 1))]
FROM = [((2, 1), None)]
LOCK = '[[package]]\nname = "torch"\nversion = "2.1.0+cpu"\n'


@pytest.fixture
def project_of(tmp_path):
    def make(files, **target):
        tree = {path: text.encode() for path, text in {"train.py": "", **files}.items()}
        return Repository(Overlay(discover([write_tree(tmp_path, tree)])), Settings(target=target))

    return make


def bounds(project, package="torch", near="train.py"):
    return [(found.lowest, found.below) for found in requirements(project, package, near)]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("torch==2.1.0", PIN),
        ("Torch == 2.1.0+cu118  # not 2.4", PIN),
        ("torch==2.1.0rc1", PIN),
        ("torch==2.1.0.dev20230901", PIN),
        ("torch==2.1.0 \\\n    --hash=sha256:99", PIN),
        ("torch @ file:///wheels/torch-2.1.0%2Bcpu-cp311-cp311-linux_x86_64.whl", PIN),
        ("torch[opt-einsum]>=2.1; python_version >= '3.9'", FROM),
        ("torch (>=2.1)", FROM),
        ("torch>=2.1,!=2.4.0", FROM),
        ("torch<2.4, >=2.1", [((2, 1), (2, 4))]),
        ("torch<=2.3", [(None, (2, 3, 1))]),
        ("torch==2.1.*", [((2, 1), (2, 2))]),
        ("torch~=2.1", [((2, 1), (3,))]),
        ("torch~=2.1.0", [((2, 1, 0), (2, 2))]),
        ("numpy\r\ntorch==2.1.0\r\n", PIN),
        ("torch", []),
        ("# torch==1.4", []),
        ("torchvision==0.16\ntorch-geometric==2.1\npytorch-lightning==1.9", []),
        ("--extra-index-url file:///torch/1.4\n-r other.txt", []),
    ],
)
def test_requirement_lines(project_of, line, expected):
    assert bounds(project_of({"requirements.txt": line})) == expected


@pytest.mark.parametrize(
    ("path", "text", "expected"),
    [
        ("requirements/gpu.in", "torch>=2.1", FROM),
        ("pyproject.toml", "[project]\ndependencies = ['torch>=2.1']", FROM),
        ("pyproject.toml", "[project.optional-dependencies]\ntorch = ['torch>=2.1']", FROM),
        ("pyproject.toml", "[dependency-groups]\nx = ['torch>=2.1', {include-group = 'y'}]", FROM),
        ("pyproject.toml", "[project]\ndescription = 'torch>=1.0 tools'\nkeywords = ['torch']", []),
        ("pyproject.toml", "[tool.poetry.dependencies]\ntorch = '^2.1'", [((2, 1), (3,))]),
        ("pyproject.toml", "[tool.poetry.dependencies]\ntorch = '~2.1'", [((2, 1), (2, 2))]),
        ("pyproject.toml", "[tool.poetry.dependencies]\ntorch = '^1.9 || ^2'", [((1, 9), (3,))]),
        ("pyproject.toml", "[tool.poetry.group.ml.dependencies.torch]\nversion = '2.1.0'", PIN),
        ("pyproject.toml", "[tool.poetry.dependencies]\ntorch = [{version = '2.1.0'}]", PIN),
        ("pyproject.toml", "[project\ntorch = ", []),
        ("pyproject.toml", "project = 3\n[tool.poetry]\ngroup = 4 # torch", []),
        (
            "setup.py",
            "deps = ['torch>=2.1']\nsetup(keywords='torch 1', install_requires=deps)",
            FROM,
        ),
        ("setup.cfg", "[options]\ninstall_requires =\n    numpy\n    torch>=2.1\n", FROM),
        ("setup.cfg", "[options.extras_require]\ngpu = torch>=2.1\n", FROM),
        ("Pipfile", "[packages]\ntorch = {version = '==2.1.0', index = 'cu118'}", PIN),
        ("Pipfile", "[packages]\ntorch = '*'", []),
        ("Pipfile.lock", '{"default": {"torch": {"hashes": [], "version": "==2.1.0"}}}', PIN),
        ("poetry.lock", f'{LOCK}\n[package.dependencies]\ntorch = ">=1.0"\n', PIN),
        ("uv.lock", LOCK, PIN),
        ("pylock.toml", LOCK.replace("package", "packages"), PIN),
        ("environment.yml", "dependencies:\n  - pytorch::pytorch=2.1.0=py3.9_cuda11.8_0", PIN),
        ("environment.yml", "dependencies:\n- pytorch 2.1.0 cpu_1\n- pytorch-cuda=11.8", PIN),
        ("envs/env.yaml", "dependencies:\n  - pip:\n    - 'torch>=2.1'\nprefix: /x", FROM),
        ("Dockerfile", "FROM pytorch/pytorch:2.1.0-cuda12.1-cudnn8-runtime", PIN),
        ("Dockerfile", "ARG TORCH=2.1.0\nFROM pytorch/pytorch:${TORCH}-cuda12.1 AS base", PIN),
        ("Containerfile", "FROM nvidia/pytorch:22.04-py3", [((1, 10), (2,))]),
        ("docker/Dockerfile-gpu", "RUN pip3 install -U \\\n  numpy \\\n  'torch>=2.1' && ls", FROM),
        ("gpu.Dockerfile", "RUN conda install -y pytorch=2.1.0 -c pytorch", PIN),
        ("Dockerfile", "FROM pytorch/pytorch:latest\n# RUN pip install torch==1.4", []),
        ("Dockerfile", "RUN pip install torch && echo torch==1.4", []),
        ("environment.yml", "channels:\n  - pytorch\ndependencies:\n  - python=3.9", []),
    ],
)
def test_kinds_of_file(project_of, path, text, expected):
    assert bounds(project_of({path: text})) == expected


@pytest.mark.parametrize(
    ("package", "code", "expected"),
    [
        ("torch", "from torch._six import inf", [(None, (2,))]),
        ("torch", "from torch import _six", [(None, (2,))]),
        ("torch", "import torch as t\ndef f(x):\n    return t.rfft(x, 1)", [(None, (1, 8))]),
        ("torch", "import torch\ntorch.fft.rfft(x)", []),
        ("torch", "try:\n    import torch._six\nexcept ImportError:\n    pass", []),
        ("torch", "from torch.amp import custom_fwd", [((2, 4), None)]),
        ("tensorflow", "import tensorflow as tf\ntf.Session()", [(None, (2,))]),
        ("tensorflow", "import tensorflow.compat.v1 as tf\ntf.Session()", []),
        ("keras", "from keras.layers import Dense\nDense(1, init='zero')", [((1,), (2, 4))]),
        ("keras", "import keras\nbuild(init='zero')", []),
    ],
)
def test_code_shows_its_versions(project_of, package, code, expected):
    project = project_of({"train.py": "import helper", "helper.py": code, "other.py": ""})
    assert bounds(project, package) == expected
    assert bounds(project, package, near="other.py") == []


def test_a_removed_name_outranks_a_range(project_of):
    project = project_of({"requirements.txt": "torch>=1.7", "train.py": "import torch._six"})
    assert bounds(project) == [(None, (2,))]


def test_a_package_has_several_names(project_of):
    project = project_of({"requirements.txt": "tensorflow_gpu==2.1.0\ntf-keras>=2.1\nKeras<3"})
    assert bounds(project, "tensorflow") == PIN
    assert bounds(project, "tf_keras") == FROM
    assert bounds(project, "keras") == [(None, (3,))]


def test_the_nearest_files_govern(project_of):
    files = {"requirements.txt": "torch>=2.1", "old/requirements.txt": "torch==2.1.0"}
    project = project_of({**files, "old/run.py": "", "older/run.py": ""})
    assert bounds(project, near="old/run.py") == PIN
    assert bounds(project, near="older/run.py") == FROM
    assert bounds(project, near="") == FROM


def test_another_project_has_no_say(project_of):
    project = project_of({"yolo/docs/requirements.txt": "torch==2.1.0", "yolo/run.py": ""})
    assert bounds(project, near="yolo/run.py") == PIN
    assert bounds(project, near="train.py") == []


def test_a_lock_outranks_a_range(project_of):
    assert bounds(project_of({"requirements.txt": "torch>=1.8", "uv.lock": LOCK})) == PIN


def test_a_target_outranks_every_file(project_of):
    [found] = requirements(project_of({"uv.lock": LOCK}, torch="2.4"), "torch", "train.py")
    assert found == Requirement((2, 4), (2, 5), None)


def test_a_requirement_knows_its_line(project_of):
    project = project_of({"requirements.txt": "# torch\ntorchvision==2.1\ntorch>=2.1\n"})
    [found] = requirements(project, "torch", "train.py")
    assert str(project.place(found.site)) == "requirements.txt:3"


@pytest.mark.parametrize(
    ("lowest", "below", "allows_older", "is_older", "is_at_least"),
    [
        ((2, 4), None, False, False, True),
        ((2, 10), None, False, False, True),
        ((2,), (3,), True, False, False),
        (None, (2, 4, 0), True, True, False),
        (None, (3,), False, False, False),
    ],
)
def test_comparisons(lowest, below, allows_older, is_older, is_at_least):
    requirement = Requirement(lowest, below, None)
    assert requirement.allows_older_than((2, 4)) == allows_older
    assert requirement.is_older_than((2, 4)) == is_older
    assert requirement.is_at_least((2, 4)) == is_at_least
