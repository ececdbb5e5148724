import numpy as np
import torch

from agent import Agent

agent = Agent()
for move in (0, 1):
    agent.memory.push(np.ones(3), move, 0.5)
assert agent.update().dtype == torch.float32
