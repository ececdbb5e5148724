"""Finds and migrates the pairs in golden/. golden/README.md describes their layout."""

import shutil
import tempfile
import tomllib
from dataclasses import dataclass, field
from pathlib import Path

import pytest

GOLDEN = Path(__file__).resolve().parent.parent / "golden"
RUNTIMES = {
    "keras3": (
        ["tensorflow", "keras"],
        {"TF_USE_LEGACY_KERAS": "0", "KERAS_BACKEND": "tensorflow"},
    ),
    "tf_keras": (["tensorflow", "tf_keras"], {"TF_USE_LEGACY_KERAS": "1"}),
    # Optimizers import torch._dynamo on first use, which takes seconds.
    "torch": (["torch", "torch._dynamo", "pandas", "sklearn"], {}),
    "keras_torch": (["torch", "torch._dynamo", "keras"], {"KERAS_BACKEND": "torch"}),
    "keras_jax": (["jax", "keras"], {"KERAS_BACKEND": "jax"}),
    "trainers": (
        ["torch._dynamo", "lightning.pytorch.cli", "hydra", "accelerate", "transformers.trainer"],
        {"HF_HUB_OFFLINE": "1", "USE_TF": "0"},
    ),
}
"""What a check may run on: the modules to import first, and the environment."""


@dataclass(frozen=True)
class Pair:
    """The fields after `folder` are the keys of case.toml, so a misspelt key raises."""

    folder: Path
    why: str = ""
    select: list[str] = field(default_factory=list)
    unsafe: bool = False
    enable: str | None = None
    inference: bool = False
    target: dict[str, str] = field(default_factory=dict)
    reports: int = 0
    programs: dict[str, str] = field(default_factory=dict)
    runs_on: list[str] = field(default_factory=list)
    before: str = "fails"

    @property
    def name(self):
        return self.folder.relative_to(GOLDEN).as_posix()

    @property
    def rules(self):
        return tuple(self.select or [self.folder.parent.name])

    @property
    def check(self):
        return self.folder / "check.py"

    @property
    def input(self):
        return read_tree(self.folder / "input")

    @property
    def changes(self):
        return read_tree(self.folder / "expected")

    @property
    def expected(self):
        return self.input | self.changes

    def migrate(self, files):
        """Run the pair's rules on `files`; return the files afterwards, and the engine's result."""
        # Imported here, so that the behaviour checks can judge the pairs while ampfix is broken.
        from ampfix import api, engine
        from ampfix.settings import Settings
        from ampfix.sources.discovery import discover

        settings = Settings(
            self.rules,
            unsafe=self.unsafe,
            enable=self.enable,
            target=self.target,
            inference=self.inference,
        )
        with tempfile.TemporaryDirectory() as scratch:
            workspace = discover([write_tree(Path(scratch), files)])
            result = engine.run(workspace, api.choose_rules(settings), settings)
        return files | {path: change.after for path, change in result.files.items()}, result

    def store(self, files):
        shutil.rmtree(self.folder / "expected", ignore_errors=True)
        changed = {path: data for path, data in files.items() if self.input.get(path) != data}
        write_tree(self.folder / "expected", changed)


def read_tree(folder):
    files = (f for f in sorted(folder.rglob("*")) if f.is_file() and "__pycache__" not in f.parts)
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in files}


def write_tree(folder, files):
    for path, data in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(data)
    return folder


def _load(folder):
    options = folder / "case.toml"
    return Pair(folder, **(tomllib.loads(options.read_text("utf-8")) if options.exists() else {}))


PAIRS = [_load(folder) for folder in sorted(GOLDEN.glob("*/*")) if folder.is_dir()]


def each(pairs):
    """A decorator that runs a test once for each of `pairs`."""
    return pytest.mark.parametrize("pair", pairs, ids=[pair.name for pair in pairs])


def faults(result):
    """The files that were passed over, by every rule or by one that raised."""
    return [f"{entry.path}: {entry.reason}" for entry in result.skipped]


def assert_compiles(files):
    for path, data in files.items():
        if path.endswith(".py"):
            compile(data, path, "exec", dont_inherit=True)
