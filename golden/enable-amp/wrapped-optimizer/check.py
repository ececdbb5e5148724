from amp_watch import run

program = run("train.py")
assert program.dtypes == {"float16"} and program.largest > 100
assert 30 < program.optimizer.steps < 40, "the first steps overflow, and the rest are taken"
assert program.loss < 0.1, program.loss
