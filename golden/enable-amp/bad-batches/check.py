from pathlib import Path

from amp_watch import run

for script in ("guarded.py", "returns.py", "strict.py"):
    program = run(script)
    assert program.dtypes == {"float16"} and program.largest > 100, script
    assert program.loss < 0.1, (script, program.loss)

Path("off.py").write_text(Path("strict.py").read_text().replace("USE_AMP = True", "USE_AMP = False"))
program = run("off.py")
assert program.dtypes == {"float32"} and program.largest < 10
