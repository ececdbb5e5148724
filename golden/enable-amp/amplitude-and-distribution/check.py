import torch
from amp_watch import run

torch.manual_seed(0)
for script in ("noisy.py", "scaled.py", "policy.py", "record.py"):
    program = run(script)
    assert program.dtypes == {"bfloat16"}, script
assert program.out.recon.dtype == torch.float32
