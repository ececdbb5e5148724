dependencies:
  - pytorch=1.8
