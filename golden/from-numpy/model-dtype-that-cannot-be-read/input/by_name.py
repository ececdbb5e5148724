import numpy as np
import torch
import yaml

cfg = yaml.safe_load(open("run.yaml"))
model = torch.nn.Linear(4, 1).to(getattr(torch, cfg["precision"]))
model(torch.from_numpy(np.random.rand(2, 4)))
