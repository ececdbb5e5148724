import torch
from amp_watch import run

seen = set()
torch.nn.modules.module.register_module_forward_hook(lambda _, __, out: seen.add(out.dtype))
program = run("evaluate.py")
assert seen == {torch.bfloat16}
assert program.guesses[0].dtype == "float32" and program.last.dtype == torch.float32
