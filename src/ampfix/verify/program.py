"""The program to verify, and the interpreter that runs it."""

import importlib.util
import os
import re
import shutil
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ampfix.errors import AmpfixError
from ampfix.verify.probe.launch import FRAMEWORKS, LAUNCHERS


@dataclass(frozen=True, slots=True)
class Program:
    python: str
    target: str
    """A script's path, or with `is_module` a module's name."""

    arguments: tuple[str, ...] = ()
    is_module: bool = False
    writable: tuple[Path, ...] = ()
    """The real paths of the folders that it may really change."""

    is_sandboxed: bool = True

    @classmethod
    def of(cls, command: Sequence[str], python: str | None = None) -> "Program":
        """The program for the words that would follow `python` on a command line."""
        match command:
            case ["-m", module, *arguments] if all(map(str.isidentifier, module.split("."))):
                return cls(interpreter(python), module, tuple(arguments), is_module=True)
            case ["-m", *_]:
                raise AmpfixError("-m needs the name of a module, such as `-m package.train`")
            case [("torchrun" as name), *arguments] | [
                ("accelerate" as name),
                "launch",
                *arguments,
            ]:
                return cls(interpreter(python), LAUNCHERS[name], tuple(arguments), is_module=True)
            case [script, *arguments]:
                _check_script(script)
                return cls(interpreter(python), script, tuple(arguments))
        raise AmpfixError("name the program to run, after the options: -- SCRIPT [ARG...]")

    @property
    def command(self) -> list[str]:
        """What follows `python`."""
        return [*["-m"] * self.is_module, self.target, *self.arguments]

    @property
    def is_notebook(self) -> bool:
        return not self.is_module and self.target.lower().endswith(".ipynb")

    @property
    def is_launcher(self) -> bool:
        return self.target in LAUNCHERS.values()

    @property
    def scripts(self) -> list[Path]:
        """The files that the command names: the script, a local module, or a launcher's script."""
        names = [self.target]
        if self.is_launcher:
            names = [word for word in self.arguments if word.endswith(".py")][:1]
        elif self.is_module:
            names = [self.target.replace(".", "/") + end for end in (".py", "/__main__.py")]
        return [Path(name).resolve() for name in names if os.path.isfile(name)]

    @property
    def paths(self) -> list[Path]:
        """What to migrate outside git: the current folder, unless the script lies elsewhere.

        The script and its folder are named too, in case git ignores them.
        """
        here = Path.cwd().resolve()
        if self.is_module:
            return [here, *(script for script in self.scripts if script.is_relative_to(here))]
        script = Path(self.target).resolve()
        return [here if script.is_relative_to(here) else script.parent, script.parent, script]


def _check_script(script: str) -> None:
    if re.fullmatch(r"python[\d.]*(\.exe)?", os.path.basename(script)):
        raise AmpfixError(f"give only the script after `--`; --python {script} picks who runs it")
    if os.path.isdir(script):
        raise AmpfixError(f"{script} is a folder; name a script, or a package with -m")
    if not os.path.isfile(script):
        hint = " (ampfix's own options go before `--`)" if script.startswith("-") else ""
        raise AmpfixError(f"no such script: {script}{hint}")


def interpreter(choice: str | None) -> str:
    """The interpreter's path. Links stay unresolved, since they select a virtual environment."""
    if choice is not None:
        if found := shutil.which(choice):
            return os.path.abspath(found)
        raise AmpfixError(f"no such interpreter: {choice}")
    if found := _python_in(os.environ.get("VIRTUAL_ENV")):
        return found
    if any(map(importlib.util.find_spec, FRAMEWORKS)):
        return sys.executable
    found = _python_in(".venv") or shutil.which("python") or shutil.which("python3")
    return os.path.abspath(found or sys.executable)


def _python_in(environment: str | None) -> str | None:
    if not environment:
        return None
    folder = os.path.join(environment, "Scripts" if os.name == "nt" else "bin")
    return shutil.which("python", path=os.path.abspath(folder))
