# Both pipelines at a size that takes a few minutes on a laptop.
seed: 0
images:
  source: des_source.yaml
  target: des_target.yaml
  size: 80000 # half as many would overfit the lens's centre by 4%
  target_size: 2000
  test_size: 2000
  training: {epochs: 2, width: 16}
  baselines:
    no adaptation: {data: source}
sightlines:
  size: 15000
  test_size: 500
  training: {epochs: 5}
  test_sets: [B3] # an overdense population, as lenses are thought to lie in
  baselines:
    1-over-r matching: {training: {recipe: inverse_distance}}
