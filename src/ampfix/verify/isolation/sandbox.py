"""The system's sandbox: Landlock on Linux, and Seatbelt on macOS. Both restrict only writes."""

import ctypes
import os
import re
import struct
import sys
from collections.abc import Iterable, Iterator, Sequence

from ampfix.errors import AmpfixError

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_GET_VERSION = _RULE_PATH_BENEATH = 1
_PR_SET_NO_NEW_PRIVS = 38

_WRITE_FILE, _REFER, _TRUNCATE = 1 << 1, 1 << 13, 1 << 14
_REMOVE_AND_MAKE = sum(1 << bit for bit in range(4, 13))

_SANDBOX_EXEC = "/usr/bin/sandbox-exec"
_REFUSAL = re.compile(rb"(?i)permission denied|operation not permitted|readonly database")
_LONGEST_LINE = 300


def require() -> None:
    if not (_landlock_version() or (sys.platform == "darwin" and os.path.exists(_SANDBOX_EXEC))):
        raise AmpfixError(
            "this system has no sandbox to keep the program from your files (Landlock needs Linux "
            "5.13 or newer, with `landlock` in its `lsm=` list and allowed by the container). Run "
            "where there is one, or pass --no-sandbox: writes are then still redirected, but one "
            "that ampfix does not see can change your files"
        )


def refusals(output: Iterable[bytes]) -> Iterator[str]:
    """The lines of output that report a denied write. The sandbox itself reports nothing."""
    for line in filter(_REFUSAL.search, output):
        yield line.decode(errors="replace").strip()[-_LONGEST_LINE:]


def seatbelt_command(command: Sequence[str], writable: Sequence[str]) -> list[str]:
    """The sandboxed command. Paths are passed as parameters, so none can alter the profile."""
    allowed = " ".join(f'(subpath (param "P{number}"))' for number in range(len(writable)))
    profile = f"(version 1) (allow default) (deny file-write*) (allow file-write* {allowed})"
    parameters = [word for n, path in enumerate(writable) for word in ("-D", f"P{n}={path}")]
    return [_SANDBOX_EXEC, "-p", profile, *parameters, *command]


def _call(number: int, *arguments: int | bytes | None) -> int:
    words = [ctypes.c_long(a) if isinstance(a, int) else a for a in (number, *arguments)]
    if (result := ctypes.CDLL(None, use_errno=True).syscall(*words)) < 0:
        raise OSError(ctypes.get_errno(), f"Landlock: {os.strerror(ctypes.get_errno())}")
    return int(result)


def _landlock_version() -> int:
    try:
        return _call(_CREATE_RULESET, None, 0, _GET_VERSION) if sys.platform == "linux" else 0
    except OSError:
        return 0


def apply_landlock(writable: Sequence[str]) -> None:
    """From here on, this process and its children can write only below `writable`."""
    version = _landlock_version()
    on_files = _WRITE_FILE | (_TRUNCATE if version >= 3 else 0)
    on_folders = on_files | _REMOVE_AND_MAKE | (_REFER if version >= 2 else 0)
    ruleset = _call(_CREATE_RULESET, struct.pack("=Q", on_folders), 8, 0)
    for path in filter(os.path.exists, writable):
        descriptor = os.open(path, os.O_PATH)
        rule = struct.pack("=Qi", on_folders if os.path.isdir(path) else on_files, descriptor)
        _call(_ADD_RULE, ruleset, _RULE_PATH_BENEATH, rule, 0)
        os.close(descriptor)
    ctypes.CDLL(None).prctl(_PR_SET_NO_NEW_PRIVS, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    _call(_RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)
