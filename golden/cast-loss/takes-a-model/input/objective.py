import tensorflow as tf

entropy = tf.keras.losses.SparseCategoricalCrossentropy(from_logits=True)


def objective(model, tokens, labels):
    return entropy(labels, model(tokens, training=True))


def gradients(model, tokens, labels):
    with tf.GradientTape() as tape:
        loss = objective(model, tokens, labels)
    return tape.gradient(loss, model.trainable_variables)
