import tensorflow as tf


def critic_loss(on_real, on_fake):
    return tf.reduce_mean(tf.square(on_real - 1.0)) + tf.reduce_mean(tf.square(on_fake))


@tf.function
def critic_gradients(critic, real, fake):
    with tf.GradientTape() as tape:
        real_scores = critic(real, training=True)
        fake_scores = critic(fake, training=True)
        loss = critic_loss(real_scores, fake_scores)
    return tape.gradient(loss, critic.trainable_variables)
