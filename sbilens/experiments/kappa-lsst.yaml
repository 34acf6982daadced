# The study of Park et al. 2022: the convergence of a sightline from its LSST galaxies, and then its
# population. Any setting can also be changed as key=value on the command line.
seed: 0
sightlines:
  size: 200000
  test_size: 1000
  # survey_from: my_field.fits  # takes the bands, depth and errors from a catalog
  simulation:
    source_redshift: 2.0
    # lens_redshift: 0.5  # makes the label κ_ext, and masks the inner 5″, where the lens is
    kappa: {mean: 0.01, std: 0.04} # the training prior; null for the sky's own distribution
    survey:
      aperture: 60 # arcsec
      # bands: [u, g, r, i, z, y]
      # depth: 25.3  # the cut in i
  training:
    recipe: default # or paper, or count matching: count, inverse_distance, joint
  # What follows is for `sbilens run` alone.
  test_sets: [A, B1, B2, B3, C1, C2, C3, C4]
  repeats: 10
  baselines: # `baselines=null` drops them; `kappa-paper` has the paper's own network
    N matching: {training: {recipe: count}}
    1-over-r matching: {training: {recipe: inverse_distance}}
    joint matching: {training: {recipe: joint}}
  mismatches: # test skies with another galaxy–halo connection, which get controls
    stellar masses +0.1 dex: {stellar_mass_shift: 0.1}
    scatter 0.35 dex: {stellar_mass_scatter: 0.35}
    satellites x0.7: {satellite_abundance: 0.7}
