import amp_watch

for script in ("ppo.py", "preferences.py", "inside.py"):
    ran = amp_watch.run(script)
    assert ran.dtypes == {"bfloat16"}
    assert (ran.first - 1).abs().max() < 1e-3, ran.first
assert ran.actions.unique().numel() == 64, "the actions are rounded"
