import os

import switching

is_keras_3 = os.environ["TF_USE_LEGACY_KERAS"] == "0"
for script in ("weights.py", "checkpoint.py", *["whole.py"] * is_keras_3):
    switching.before(__file__, script)
    ran = switching.on(script)
    assert ran["resumed"] == 2, f"{script} resumed at step {ran['resumed']}"
    model = ran["model"]
    assert model.layers[0].compute_dtype == "float16" and model.layers[1].compute_dtype == "float32"
    steps = int(model.optimizer.inner_optimizer.iterations.numpy())
    assert switching.before(__file__, script)["resumed"] == steps, f"{script} wrote another layout"
ran = switching.on("settings.py")
assert ran["model"].optimizer.inner_optimizer.momentum == 0.5 and ran["seen"] == ["SGD", 0.9]
