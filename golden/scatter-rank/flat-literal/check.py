from ends import ends

assert ends.numpy().tolist() == [5.0, 0.0, 0.0, 7.0]
