import numpy as np

from tiles import losses

np.savez("tiles.npz", masks=np.zeros((4, 2, 2), "int64"), images=np.ones((4, 1, 2, 2)))
assert len(list(losses("tiles.npz"))) == 2
