from amp_watch import run

assert run("flag.py").dtypes == {"float32"}
assert run("flag.py", "--use-amp").dtypes == {"bfloat16"}
