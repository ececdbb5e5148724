import numpy as np

from text import first_loss

np.save("tokens.npy", np.arange(5))
assert first_loss("tokens.npy").isfinite()
