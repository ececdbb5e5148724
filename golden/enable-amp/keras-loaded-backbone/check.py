import switching
from tensorflow import keras

layers = [keras.layers.Reshape((2,)), keras.layers.Embedding(999, 4), keras.layers.Flatten()]
keras.Sequential([keras.Input((2, 1)), *layers, keras.layers.Dense(4)]).save("base.keras")
ran = switching.on("train.py")
assert [layer.compute_dtype for layer in ran["base"].layers] == ["float32", *["bfloat16"] * 3]
assert {layer.compute_dtype for layer in ran["teacher"].layers} == {"float32"}
assert {layer.compute_dtype for layer in switching.off("train.py")["base"].layers} == {"float32"}
extended = switching.on("extend.py")["model"]
assert [layer.compute_dtype for layer in extended.layers[-2:]] == ["bfloat16", "float32"]
