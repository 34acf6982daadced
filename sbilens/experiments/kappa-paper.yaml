# The default recipe beside the network of Park et al. 2022, on a set small enough for that network
# to train until it stops improving. Both are tested on the same draws of each population.
seed: 0
sightlines:
  size: 20000
  test_size: 1000
  test_sets: [A, B1, B2, B3, C1, C2, C3, C4]
  repeats: 4
  baselines:
    # A tenth of the paper's set, in batches a tenth as large, gives its steps to an epoch.
    paper: {training: {recipe: paper, batch_size: 100, epochs: 1000}}
    N matching: {training: {recipe: count}}
    1-over-r matching: {training: {recipe: inverse_distance}}
