import torch
from amp_watch import run

for script in ("saved.py", "returned.py"):
    program = run(script)
    assert program.dtypes == {"float16"} and program.largest > 100, script
    assert not program.levers.under_autocast, script
    hints = torch.randn(200, 2)
    assert (program.policy(hints).argmax(1) == hints.argmax(1)).float().mean() > 0.85, script
