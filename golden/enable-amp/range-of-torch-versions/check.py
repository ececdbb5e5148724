import torch
from amp_watch import run

program = run("any/train.py")
assert program.dtypes == {"float16"} and program.largest > 100
assert run("apple/train.py").dtypes == {"float32"}
del torch.GradScaler, torch.amp.GradScaler
assert run("any/train.py").dtypes == {"float32"}
