"""Starts the probe: `python launch.py PLAN [COMMAND]`. Any Python must be able to parse it."""

import os
import sys

TOO_OLD = 86
OLDEST = (3, 9)
FRAMEWORKS = ("torch", "tensorflow", "keras", "tf_keras", "jax")
LAUNCHERS = {"torchrun": "torch.distributed.run", "accelerate": "accelerate.commands.launch"}
_PACKAGE = "_ampfix_probe"


def _launch():  # type: ignore[no-untyped-def]
    if sys.version_info < OLDEST:
        sys.exit(TOO_OLD)
    here = os.path.dirname(os.path.abspath(__file__))
    has_script_folder = bool(sys.path) and os.path.realpath(sys.path[0]) == os.path.realpath(here)
    if has_script_folder:
        del sys.path[0]
    sys.dont_write_bytecode = True

    import importlib
    import types

    package = sys.modules[_PACKAGE] = types.ModuleType(_PACKAGE)
    package.__path__ = [here]
    session = importlib.import_module(_PACKAGE + ".session")
    if __name__ == "__main__":
        session.run_program(sys.argv[1], sys.argv[2:], has_script_folder)
    else:
        session.install(globals()["PLAN"])


if __name__ in ("__main__", "__ampfix_worker__"):
    _launch()  # type: ignore[no-untyped-call]
