import tensorflow as tf
import tied

tf.keras.mixed_precision.set_global_policy("mixed_float16")
models = tied.TiedWeights(), tied.Twice(), tied.Looped()
rows = tf.ones((2, 4))
results = models[0](tf.constant([[1, 2]])), models[1](rows)["classes"], models[2](rows)
assert {result.dtype for result in results} == {tf.float32}
assert {model.mix.compute_dtype for model in models} == {"float16"}
