import added
import exported
import keyed
import listed
import numpy as np
import whole

np.savetxt("rows.txt", np.c_[1.7e9 + np.arange(8), np.ones(8)])
found = [module.scan("rows.txt")[1] for module in (exported, listed, added, keyed, whole)]
assert found == [7, 8, 7, 7, 1_700_000_007], found
