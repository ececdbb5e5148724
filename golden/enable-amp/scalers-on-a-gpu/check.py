import os
import runpy
import sys

import amp_watch
import torch

for script in ("slots.py", "optional.py"):
    assert amp_watch.run(script, "--torch").dtypes == {"float16"}, script

from ampfix.verify.probe.cuda import standin

standin.install()
asked, is_available = [], torch.cuda.is_available
torch.cuda.is_available = lambda: asked.append(os.environ["CUDA_VISIBLE_DEVICES"]) or is_available()
assert amp_watch.run("late.py", "3").largest > 1000 and set(asked) == {"3"}

# FSDP's own sharding needs real GPUs; its scaler needs only a group.
import torch.distributed.fsdp as fsdp


class Whole(torch.nn.Sequential):
    def clip_grad_norm_(self, limit):
        norms.append(torch.nn.utils.clip_grad_norm_(self.parameters(), limit).item())


norms, fsdp.FullyShardedDataParallel = [], Whole
torch.distributed.init_process_group("gloo", store=torch.distributed.HashStore(), rank=0, world_size=1)
ran = amp_watch.run("sharded.py")
assert type(ran.scaler).__name__ == "ShardedGradScaler" and 0 < norms[-1] < 1, norms

sys.modules["torch"] = None
runpy.run_path("optional.py", run_name="__main__")
