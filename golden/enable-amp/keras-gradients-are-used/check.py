import numpy as np
import switching

for script in ("clipped.py", "summed.py", "stepped.py"):
    was, off, on = switching.before(__file__, script), switching.off(script), switching.on(script)
    assert on["model"].layers[0].compute_dtype == "float16"
    for old, same, new in zip(*(ran["model"].get_weights() for ran in (was, off, on))):
        np.testing.assert_array_equal(same, old)
        np.testing.assert_allclose(new, old, atol=3e-3, err_msg=script)
    np.testing.assert_allclose(on["norm"], was["norm"], rtol=0.02, err_msg=script)
