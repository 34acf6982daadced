# The built-in `kappa` model: κ from any survey's catalog, at any redshifts.
# `sbilens train kappa -o MODEL` simulates and trains it. Change any setting as key=value.
seed: 0
kappa:
  size: 1000 # fields that `simulate` writes
  skies: 766 # that `train` simulates, if it is given no --source
  patches: 16 # of each sky, 18′ wide
  prior: # the least and the most
    source_redshifts: [0.3, 4.0]
    lens_redshifts: [0.05, 2.0]
    depths: [22.0, 26.0] # AB
    apertures: [45.0, 120.0] # arcsec
    shear_errors: [0.003, 0.1]
    lenses: # the galaxies on which fields are centred, drawn by cross-section
      dispersion: 200.0 # km/s, at 1e11 solar masses of stars
      slope: 0.29 # of log dispersion against log stellar mass
      scatter: 0.04 # dex
      least_dispersion: 190.0 # km/s, below which few lenses are found
      zero_point_error: 0.04 # dex
    family: # of skies: the least, the likeliest and the most
      omega_m: [0.25, 0.3111, 0.35]
      S_8: [0.74, 0.825, 0.91]
      feedback: [0.0, 0.03, 0.12] # the share of a group's mass that is expelled
      puffing: [0.0, 0.11, 0.35] # the share of its concentration that is lost
      assembly_bias: [-0.05, 0.33, 0.55]
      stellar_mass_shift: [-0.38, 0.0, 0.38] # dex
      stellar_mass_scatter: [0.06, 0.15, 0.4]
      ln_satellite_abundance: [-1.0, 0.0, 0.9]
      ln_satellite_concentration: [-0.7, 0.0, 0.7]
      ln_red_odds: [-0.8, 0.0, 0.8]
      dark_fraction: [0.0, 0.1, 0.25] # of light halos, which have no galaxy
      magnitude_offset: [-0.3, 0.0, 0.3] # of all bands
      colour_offset: 0.03 # the scatter of each band's own
      most_lost: 0.35 # of a catalog's rows
  training:
    width: 160
    epochs: 6
    batch_size: 1024
