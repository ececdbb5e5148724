import numpy as np
import torch

layer = torch.nn.Linear(3, 1)


def from_counts(rows):
    return layer(torch.from_numpy(np.asarray(rows, dtype=np.int64)))


def from_frame(frame):
    return layer(torch.from_numpy(frame.to_numpy(dtype="float32")))


def from_rows(rows, dtype):
    return layer(torch.from_numpy(np.asarray(rows, dtype)))
