import torch
from amp_watch import run

cli = ("command.py", "fit", "--config", "conf/command.yaml")
for command in (["in_code.py"], ["in_parser.py"], ["by_hydra.py"], ["from_json.py"], cli):
    program = run(*command)
    assert program.dtypes == {"bfloat16"}, command
    assert abs(program.model.layer.weight[0, 0] - 1) < 0.1, command
    assert program.model.seen[0].dtype == torch.float32, command
program = run("by_fabric.py")
assert program.dtypes == {"bfloat16"} and program.loss < 0.1
