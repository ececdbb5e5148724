import numpy as np

import main

x = np.full((4, 4), 2.0)
for policy in ("float32", "float64", "mixed_float16"):
    np.testing.assert_array_equal(main.Capped(dtype=policy)(x), 16.0)
