import runpy

import numpy as np

make_player = runpy.run_path("3.1-play.py")["make_player"]
for normed in (False, True):
    assert make_player(normed).values(np.ones((1, 4))).shape == (1, 2)
