import torch
from amp_watch import run

program = run("train.py")
assert program.dtypes == {"bfloat16"} and program.loss < 0.2, program.loss
assert program.total.dtype == program.kept[0]["guess"].dtype == torch.float32
assert program.kept[0]["sign"].dtype == torch.int64
assert len(program.extras) == 34

# oneDNN has a bfloat16 LSTM only for some CPUs. torch's own kernel is the same on all.
with torch.backends.mkldnn.flags(enabled=False):
    program = run("recurrent.py")
assert program.dtypes == {"bfloat16"}
assert {kept.dtype for kept in (*program.state, *program.tagger.guesses)} == {torch.float32}
