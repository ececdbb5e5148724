from collections import deque, namedtuple

import numpy as np
import torch

Step = namedtuple("Step", "seen move gain")


class Replay:
    def __init__(self, device):
        self.steps = deque(maxlen=100)
        self.device = device

    def push(self, *fields):
        self.steps.append(Step(*fields))

    def draw(self):
        seen = torch.from_numpy(np.stack([s.seen for s in self.steps])).to(self.device)
        moves = torch.from_numpy(np.vstack([s.move for s in self.steps])).to(self.device)
        gains = torch.from_numpy(np.vstack([s.gain for s in self.steps])).to(self.device)
        return seen, moves, gains
