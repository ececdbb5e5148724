import os

import numpy as np
import slopes

os.environ["PRECISION"] = "float64"
np.testing.assert_allclose(slopes.by_table(), 0.5**0.5, atol=1e-3)
np.testing.assert_allclose(slopes.by_setting(), 2, atol=1e-3)
