trainer:
    max_epochs: 1   # enough here
    precision: bf16-mixed
    # no logs
    logger: false
