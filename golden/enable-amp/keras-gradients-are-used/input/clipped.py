import tensorflow as tf


def gradients(model, x):
    with tf.GradientTape() as tape:
        loss = 1e-8 * tf.reduce_mean(tf.square(model(x) - 1))
    return tape.gradient(loss, model.trainable_variables)


def main():
    layers = [tf.keras.layers.Embedding(4, 8), tf.keras.layers.Dense(8), tf.keras.layers.Dense(1)]
    model = tf.keras.Sequential(layers)
    sgd = tf.keras.optimizers.SGD(1e7)
    for _ in range(3):
        clipped, norm = tf.clip_by_global_norm(gradients(model, tf.constant([[0], [3]])), 1e-8)
        sgd.apply_gradients(zip(clipped, model.trainable_variables))
    return model, float(norm)


model, norm = main()
