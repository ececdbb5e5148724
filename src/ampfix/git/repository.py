"""Running git, through GitPython's command layer.

Its object layer is avoided: that fails on SHA-256, reftable and sparse repositories, bypasses
filters, and runs hooks.
"""

import os
import tempfile
from collections.abc import Mapping
from pathlib import Path

from ampfix.errors import AmpfixError

OLDEST_GIT = (2, 20)

QUIET = ("-c", f"core.hooksPath={os.devnull}", "-c", "core.fsmonitor=false")


class GitError(AmpfixError):
    """A git command failed. `stderr` holds all that it said."""

    def __init__(self, command: str, stderr: str) -> None:
        lines = [line.strip() for line in stderr.splitlines() if line.strip()] or ["no message"]
        cause = next((line for line in lines if line.startswith(("fatal:", "error:"))), lines[-1])
        super().__init__(f"git {command} failed: {cause.partition(': ')[2] or cause}")
        self.stderr = stderr


class Repository:
    """The repository at `path`: the top of a work tree, or a bare repository. No hook runs."""

    def __init__(self, path: Path) -> None:
        try:
            from git.cmd import Git
        except ImportError:
            raise AmpfixError("git is not installed, or not on the PATH") from None
        self.path = path
        self._git = Git(path)

    def run(self, *args: str, stdin: bytes = b"", env: Mapping[str, str] | None = None) -> bytes:
        """What a git command prints, byte for byte."""
        with tempfile.TemporaryFile() as stream:
            stream.write(stdin)
            stream.seek(0)
            status, output, errors = self._git.execute(
                ["git", *QUIET, *args],
                istream=stream,
                env={"GIT_OPTIONAL_LOCKS": "0", "GIT_LITERAL_PATHSPECS": "1", **(env or {})},
                with_extended_output=True,
                with_exceptions=False,
                stdout_as_string=False,
                strip_newline_in_stdout=False,
            )
        if status:
            command = next(arg for arg in args if arg != "-c" and "=" not in arg)
            raise GitError(command, errors)
        return bytes(output)

    def text(self, *args: str, stdin: bytes = b"", env: Mapping[str, str] | None = None) -> str:
        """What a git command prints, without the final newline."""
        return os.fsdecode(self.run(*args, stdin=stdin, env=env)).rstrip("\n")

    def ask(self, *args: str) -> str | None:
        """The output of a command that says "no" by failing in silence."""
        try:
            return self.text(*args)
        except GitError as error:
            if "fatal:" in error.stderr:
                raise
            return None

    def require_git(self, oldest: tuple[int, int], purpose: str) -> None:
        """An older git would fail with a message that names some other cause."""
        if (found := self._git.version_info[:2]) < oldest:
            have, need = (".".join(map(str, version)) for version in (found, oldest))
            raise AmpfixError(f"git {have} is too old {purpose}; install git {need} or later")

    def resolve(self, revision: str) -> str | None:
        """The id of the commit that `revision` names, if it names one."""
        return self.ask("rev-parse", "-q", "--verify", f"{revision}^{{commit}}")

    def head(self) -> str:
        if (commit := self.resolve("HEAD")) is None:
            raise AmpfixError("the repository has no commits yet; commit first, or use --in-place")
        return commit

    def ignores(self, file: Path) -> bool:
        """Whether a file is untracked, and would stay so."""
        options = "--others", "--ignored", "--exclude-standard"
        return bool(self.text("ls-files", *options, "--", str(file)))

    def read_objects(self, ids: list[str]) -> list[bytes]:
        """The contents of objects, in one call."""
        output = self.run("cat-file", "--batch", stdin="".join(f"{i}\n" for i in ids).encode())
        contents, position = [], 0
        for name in ids:
            start = output.index(b"\n", position) + 1
            size = output[position:start].split()[-1]
            if not size.isdigit():
                raise AmpfixError(f"the repository lacks the object {name}")
            contents.append(output[start : start + int(size)])
            position = start + int(size) + 1
        return contents
