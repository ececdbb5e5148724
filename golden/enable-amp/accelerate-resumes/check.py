from pathlib import Path

from accelerate.state import AcceleratorState
from amp_watch import run

from ampfix.verify.probe.cuda import standin

standin.install()
run(str(Path(__file__).parent / "input/train.py"))
AcceleratorState._reset_state(reset_partial_state=True)
ran = run("train.py")
assert ran.dtypes == {"float16"} and ran.accelerator.scaler.is_enabled()
assert [int(state["step"]) for state in ran.optimizer.state.values()] == [4, 4]
