from ids import wide

assert wide.tolist() == [16777217, 3]
