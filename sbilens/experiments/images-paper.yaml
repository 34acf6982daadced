# The default recipe beside that of Tamargo-Arizmendi 2023, on a set small enough for the latter to
# train until it stops improving.
seed: 0
images:
  source: des_source.yaml
  target: des_target.yaml
  size: 10000
  test_size: 2000
  baselines:
    paper without MMD: {data: source, training: {recipe: paper, epochs: 1000}}
    # The talk adds 0.02 MMD² to a loss that it writes as a sum over the batch, but may average.
    paper beside a sum: {training: {recipe: paper, epochs: 1000}}
    paper beside a mean: {training: {recipe: paper, epochs: 1000, alignment_weight: 0.02}}
