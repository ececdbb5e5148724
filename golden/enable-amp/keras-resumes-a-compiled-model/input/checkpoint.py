import tensorflow as tf
from net import X, Y, build

model = build()
model.compile(tf.keras.optimizers.Adam(1e-4), "mae", run_eagerly=True)
model.optimizer.build(model.trainable_variables)
checkpoint = tf.train.Checkpoint(net=model, optimizer=model.optimizer)
manager = tf.train.CheckpointManager(checkpoint, "run", max_to_keep=1)
manager.restore_or_initialize()
resumed = int(model.optimizer.iterations.numpy())
model.fit(X, Y, batch_size=4, verbose=0)
manager.save()
