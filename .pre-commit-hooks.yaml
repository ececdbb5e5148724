# Serial, because each process analyses the whole repository, whichever files it is given.
- id: ampfix-check
  name: ampfix check
  description: Report mixed-precision hazards in Keras, TensorFlow and PyTorch code
  entry: ampfix check
  args: ["--"]
  language: python
  types_or: [python, jupyter]
  require_serial: true

- id: ampfix-fix
  name: ampfix migrate --in-place
  description: Fix mixed-precision hazards in Keras, TensorFlow and PyTorch code
  entry: ampfix migrate --in-place
  args: ["--"]
  language: python
  types_or: [python, jupyter]
  require_serial: true
