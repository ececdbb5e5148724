# Größe: small
bits: '32'  # of every float
fitter:
  _target_: lightning.Trainer
  precision: ${bits}
  max_epochs: 1
