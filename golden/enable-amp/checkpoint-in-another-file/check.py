import torch
from amp_watch import run

assert run("main.py").dtypes == {"float16"}
saved = torch.load("last.pt")
saved["scaler"]["scale"] = 96.0
torch.save(saved, "last.pt")
run("main.py")
assert torch.load("last.pt")["scaler"]["scale"] == 96.0
del saved["scaler"]
torch.save(saved, "last.pt")
assert run("main.py").dtypes == {"float16"}
