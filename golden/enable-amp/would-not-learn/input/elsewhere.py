import torch
from fastai.learner import Learner

Learner(*torch.load("parts.pt")).fit_one_cycle(3)
