import numpy as np

from speech import recognise

np.savez("clip.npz", speaker=[1, 2], audio=np.ones((2, 3)), silent=[[True], [False]])
assert recognise("clip.npz")[0].abs().sum() == 0
