import os
import sys

import torch
from amp_watch import run

os.chdir("named")
sys.path.insert(0, os.getcwd())
program = run("train.py")
assert program.dtypes == {"bfloat16"} and program.model.l.weight[0, 0] > 1
assert isinstance(program.model.bce, torch.nn.BCEWithLogitsLoss)
