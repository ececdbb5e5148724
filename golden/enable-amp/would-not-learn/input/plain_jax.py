import jax, keras
model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(8), keras.layers.Dense(1)])
opt = keras.optimizers.Adam(); opt.build(model.trainable_variables)
def loss_fn(w, x):
    return (model.stateless_call(w, [], x)[0] ** 2).mean()
w, o = model.trainable_variables, opt.variables
for x in jax.numpy.ones((9, 8, 4)):
    w, o = opt.stateless_apply(o, jax.grad(loss_fn)(w, x), w)
