import numpy as np
import torch
from torch import nn


def read(path):
    saved = np.load(path)
    return {
        "speaker": torch.from_numpy(saved["speaker"]),
        "audio": torch.from_numpy(saved["audio"]),
        "silent": torch.from_numpy(saved["silent"]),
    }


class Recogniser(nn.Module):
    def __init__(self):
        super().__init__()
        self.voices = nn.Embedding(4, 5)
        self.rnn = nn.LSTM(3, 5)

    def forward(self, batch):
        states, _ = self.rnn(batch["audio"])
        return (states + self.voices(batch["speaker"])).masked_fill(batch["silent"], 0.0)


def recognise(path):
    return Recogniser()(read(path))
