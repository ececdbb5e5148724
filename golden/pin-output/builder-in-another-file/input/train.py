import zoo

net = zoo.make_net(3)
net.compile("adam", "sparse_categorical_crossentropy")
