import matplotlib.pyplot as plt
import torch
from mpi4py import MPI

steps = torch.arange(5)
plt.scatter(1, steps, 2.0)
everyone = MPI.COMM_WORLD.gather(1, steps)
