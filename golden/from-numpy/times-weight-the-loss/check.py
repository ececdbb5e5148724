from pathlib import Path

import fit
import torch

Path("events.txt").write_text("".join(f"{1_700_000_000 + n} 0.{n} 1\n" for n in range(4)))
loss, _, weight = fit.weighted_loss("events.txt")
assert loss.dtype == torch.float32
assert len(weight.unique()) == 4
assert fit.held_out("events.txt").tolist() == [False, False, True, True]
