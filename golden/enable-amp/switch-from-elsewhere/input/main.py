import argparse

import torch
from engine import fit

parser = argparse.ArgumentParser()
parser.add_argument("--lr", type=float, default=0.1)
parser.add_argument("--use-amp", action="store_true")
fit(torch.nn.Linear(2, 1), parser.parse_args())
