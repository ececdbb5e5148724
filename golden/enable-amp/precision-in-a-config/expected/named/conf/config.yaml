model:
  _target_: lit.Odds
trainer:
  _target_: lightning.Trainer   # the trainer
  precision: bf16-mixed
  max_epochs: 2
  logger: false
  enable_checkpointing: false
  enable_progress_bar: false
  enable_model_summary: false
