import os
from unittest import mock

from accelerate.commands import launch
from accelerate.state import AcceleratorState
from amp_watch import run

program = run("parsed/train.py")
assert program.dtypes == {"bfloat16"} and program.loss < 0.1

AcceleratorState._reset_state(reset_partial_state=True)
command = launch.launch_command_parser().parse_args(["--config_file", "launched/machine.yaml", "x.py"])
with mock.patch.object(launch, "simple_launcher") as started:
    launch.launch_command(command)
os.environ.update(launch.prepare_simple_launcher_cmd_env(*started.call_args.args)[1])
assert run("launched/train.py").dtypes == {"bfloat16"}
