import keras

model = keras.models.load_model("last.keras")
model.compile(optimizer="adam", loss="mse")
