max_epochs: 1
precision: bf16-mixed
