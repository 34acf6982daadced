# For a simulator of your own: `sbilens train arrays --source data.npz -o model`. The file has `x`
# (N, ...), `theta` (N, D) and, optionally, `context` (N, C).
seed: 0
arrays:
  training:
    recipe: default # chooses the estimator and its settings from the size and shape of the data
