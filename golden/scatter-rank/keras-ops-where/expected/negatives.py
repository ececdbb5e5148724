from keras import ops

grid = ops.array([[1.0, -2.0, -3.0], [-4.0, 5.0, 6.0]])
below = ops.where(grid < 0)
cleared = ops.scatter_update(grid, ops.transpose(below), ops.zeros((3,)))
