from tensorflow.keras import layers


def detection_heads(features):
    hidden = layers.Dense(8, activation="relu", name="hidden")(features)
    boxes = layers.Dense(4, name="boxes", dtype="float32")(hidden)
    score = layers.Dense(1, activation="sigmoid", name="score", dtype="float32")(hidden)
    return [boxes, score]
