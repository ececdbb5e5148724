import amp_watch

ran = amp_watch.run("ppo.py")
assert ran.dtypes == {"bfloat16"}
assert (ran.first - 1).abs().max() < 1e-3, ran.first
