"""Runs train.py, and writes its losses and the dtypes that its layers gave to outcome.json."""

import json
import runpy
import sys
from pathlib import Path

dtypes = {}


def note(layer, output):
    dtypes.setdefault(id(layer), set()).add(str(output.dtype).split(".")[-1])


def watch_torch(torch):
    torch.set_num_threads(1)  # On a busy machine, threads that wait for each other take minutes.

    def hook(layer, _inputs, output):
        if isinstance(layer, torch.nn.Linear | torch.nn.Conv2d):
            note(layer, output)

    torch.nn.modules.module.register_module_forward_hook(hook)


def watch_keras(keras):
    def watch(kind):
        call = kind.call

        def watched(layer, inputs):
            output = call(layer, inputs)
            if layer.activation is keras.activations.relu:
                note(layer, keras.KerasTensor((), output.dtype))
            return output

        kind.call = watched

    watch(keras.layers.Dense)
    watch(keras.layers.Conv2D)


if "torch._dynamo" in sys.modules:
    watch_torch(sys.modules["torch"])
else:
    watch_keras(sys.modules["keras"])
losses = runpy.run_path("train.py", run_name="__main__")["losses"]
outcome = {"losses": losses, "hidden": [sorted(seen) for seen in dtypes.values()]}
Path("outcome.json").write_text(json.dumps(outcome))
