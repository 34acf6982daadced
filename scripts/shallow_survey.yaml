# Adapting sightlines from LSST to a survey 1.6 mag shallower: `sbilens run` this file.
sightlines:
  size: 30000
  target_size: 2000
  test_size: 2000
  target:
    depth: 24.3
    limiting_magnitudes: {u: 23.9, g: 25.2, r: 25.2, i: 24.8, z: 24.1, y: 23.2}
  training: {epochs: 3}
  baselines:
    no adaptation: {data: source}
    MMD: {training: {alignment: mmd, match_conditions: false}}
