import switching
import tensorflow as tf

model = switching.on("train.py")["model"]
assert model.layers[1].compute_dtype == "bfloat16"
tf.keras.mixed_precision.set_global_policy("float32")
for name in ("best.keras", "epoch.keras", "last.keras"):
    saved = tf.keras.models.load_model(name)
    assert {layer.dtype_policy.name for layer in saved.layers} == {"float32"}, name
lite = tf.lite.Interpreter("net.tflite")
assert {tensor["dtype"].__name__ for tensor in lite.get_tensor_details()} <= {"float32", "int32"}

assert switching.on("serve.py")["net"].hidden.compute_dtype == "bfloat16"
serve = tf.saved_model.load("served").signatures["serving_default"]
assert [spec.dtype for spec in tf.nest.flatten(serve.structured_input_signature)] == [tf.float32]
