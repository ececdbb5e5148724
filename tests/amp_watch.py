"""For a golden pair's check.py: runs a PyTorch script, and sees how its linear layers train."""

import runpy
import sys
from types import SimpleNamespace
from unittest import mock

import torch


def run(script, *arguments):
    """The script's globals, with `dtypes` of the outputs that got a gradient, and the `largest`."""
    dtypes, gradients = set(), [0.0]

    def note(layer, _inputs, output):
        if isinstance(layer, torch.nn.Linear) and output.requires_grad:
            output.register_hook(lambda gradient: record(output.dtype, gradient))

    def record(dtype, gradient):
        if gradient is not None:
            dtypes.add(str(dtype).removeprefix("torch."))
            gradients.append(gradient.nan_to_num(0, 0, 0).abs().max().item())

    hook = torch.nn.modules.module.register_module_forward_hook(note)
    with hook, mock.patch.object(sys, "argv", [script, *arguments]):
        names = runpy.run_path(script, run_name="__main__")
    return SimpleNamespace(**names | {"dtypes": dtypes, "largest": max(gradients)})
