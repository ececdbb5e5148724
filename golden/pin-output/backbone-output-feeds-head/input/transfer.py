import tf_keras as tfk


def pretrained():
    image = tfk.Input((32, 32, 3))
    pooled = tfk.layers.GlobalMaxPooling2D()(tfk.layers.Conv2D(8, 3)(image))
    return tfk.Model(image, tfk.layers.Dense(16)(pooled))


base = pretrained()
model = tfk.Model(base.input, tfk.layers.Dense(2, activation="softmax")(base.output))
