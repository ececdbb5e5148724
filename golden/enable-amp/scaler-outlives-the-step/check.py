from unittest import mock

import torch
from amp_watch import run

torch.manual_seed(0)
with mock.patch("torch.amp.GradScaler", wraps=torch.amp.GradScaler) as made:
    assert run("train.py").dtypes == {"float16"}
    assert torch.load("last.pt")["scaler"]["scale"] > 1
    players = run("players.py")
    assert players.dtypes == {"float16"} and players.r > 0.5, players.r
    for script in ("tasks.py", "refit.py", "clients.py"):
        tasks = run(script)
        assert tasks.dtypes == {"float16"} and tasks.last < 0.01, (script, tasks.last)
assert made.call_count == 5, made.call_args_list
