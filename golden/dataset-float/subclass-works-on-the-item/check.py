import numpy as np

import main

assert main.Aug()[0][0].dtype == np.float32
