trainer:
    max_epochs: 1   # enough here
    # no logs
    logger: false
