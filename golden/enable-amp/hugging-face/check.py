from amp_watch import run

for command, dtype in (
    (["on_cpu.py"], "bfloat16"),
    (["from_file.py"], "bfloat16"),
    (["anywhere.py"], "float32"),
    (["parsed.py", "--output_dir", "out", "--learning_rate", "0.1"], "float32"),
):
    program = run(*command)
    assert program.dtypes == {dtype}, (command, program.dtypes)
    assert abs(program.model.layer.weight[0, 0] - 1) < 0.3, command
