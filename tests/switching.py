"""For a golden pair's check.py: runs a Keras script as migrated, switched off, or as it was."""

import re
from pathlib import Path

import tensorflow as tf


def _run(code, script):
    tf.keras.backend.clear_session()
    tf.keras.mixed_precision.set_global_policy("float32")
    tf.keras.utils.set_random_seed(0)
    names = {"__name__": "__main__", "__file__": script}
    Path(f"run_{script}").write_text(code)  # AutoGraph reads the source.
    exec(compile(code, str(Path(f"run_{script}").resolve()), "exec"), names)
    return names


def on(script):
    return _run(Path(script).read_text(), script)


def off(script):
    code, found = re.subn(r"(?m)^USE_AMP = True$", "USE_AMP = False", Path(script).read_text())
    assert found == 1, "the program has no switch"
    return _run(code, f"off_{script}")


def before(check, script):
    return _run((Path(check).parent / "input" / script).read_text(), f"before_{script}")
