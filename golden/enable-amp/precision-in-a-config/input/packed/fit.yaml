max_epochs: 1
