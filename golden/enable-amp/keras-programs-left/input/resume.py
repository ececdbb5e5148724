import keras

model = keras.models.load_model("last.keras")
model.compile(optimizer="adam", loss="mse")
model.fit([[1.0]], [[1.0, 2.0]])
