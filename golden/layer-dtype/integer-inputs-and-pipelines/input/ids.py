import tensorflow as tf


def augment(image):
    return image + tf.random.normal(tf.shape(image))


class Offset(tf.keras.layers.Layer):
    def call(self, ids):
        return ids + tf.range(tf.shape(ids)[-1])


batches = tf.data.Dataset.from_tensors([1.0]).map(augment)
