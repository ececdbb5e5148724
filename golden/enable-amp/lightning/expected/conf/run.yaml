# Größe: small
bits: 'bf16-mixed'  # of every float
fitter:
  _target_: lightning.Trainer
  precision: ${bits}
  max_epochs: 1
