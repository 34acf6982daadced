# SLACS-like lenses in HST ACS F814W images. Angles are in arcseconds.
# The ranges are wider than those of the survey's lenses and sources.

DATASET:
  NAME: hst
  PARAMETERS: {SIZE: 100000, SEED: 0}

COSMOLOGY:
  PARAMETERS: {H0: 70, Om0: 0.3}

IMAGE:
  PARAMETERS:
    # Three of the camera's 0.05″ pixels. An odd grid bins a centred cutout without splitting any.
    numPix: 47
    pixel_scale: 0.15
    psf_type: MOFFAT
    moffat_beta: {DISTRIBUTION: {NAME: uniform, PARAMETERS: {minimum: 1.8, maximum: 3.5}}}
    # Seconds in all: from a snapshot to a full orbit.
    exposure_time: {DISTRIBUTION: {NAME: uniform, PARAMETERS: {minimum: 350, maximum: 3000}}}
    read_noise: 20 # electrons in a binned pixel, over all reads

SURVEY:
  PARAMETERS:
    BANDS: F814W
    seeing: {DISTRIBUTION: {NAME: uniform, PARAMETERS: {minimum: 0.07, maximum: 0.17}}}
    magnitude_zero_point: 25.95
    sky_brightness: {DISTRIBUTION: {NAME: uniform, PARAMETERS: {minimum: 21.0, maximum: 22.5}}}
    num_exposures: 1

SPECIES:
  GALAXY_1:
    NAME: LENS
    MASS_PROFILE_1:
      NAME: SIE
      PARAMETERS:
        theta_E: {DISTRIBUTION: {NAME: uniform, PARAMETERS: {minimum: 0.5, maximum: 2.2}}}
        e1: &mass_shape {DISTRIBUTION: {NAME: uniform, PARAMETERS: {minimum: -0.28, maximum: 0.28}}}
        e2: *mass_shape
        center_x: &centre {DISTRIBUTION: {NAME: uniform, PARAMETERS: {minimum: -0.12, maximum: 0.12}}}
        center_y: *centre
    SHEAR_PROFILE_1:
      NAME: SHEAR
      PARAMETERS:
        gamma1: &shear {DISTRIBUTION: {NAME: normal, PARAMETERS: {mean: 0, std: 0.04}}}
        gamma2: *shear
    # Three components of different shapes give the twists and disks of real galaxies.
    LIGHT_PROFILE_1: # the spheroid
      NAME: SERSIC_ELLIPSE
      PARAMETERS:
        magnitude: {DISTRIBUTION: {NAME: uniform, PARAMETERS: {minimum: 15.0, maximum: 18.8}}}
        R_sersic: {DISTRIBUTION: {NAME: uniform, PARAMETERS: {minimum: 0.7, maximum: 3.8}}}
        n_sersic: {DISTRIBUTION: {NAME: uniform, PARAMETERS: {minimum: 2.5, maximum: 5.5}}}
        e1:
          TIE: LENS.MASS_PROFILE_1.e1
          SCALE: &alignment {DISTRIBUTION: {NAME: uniform, PARAMETERS: {minimum: 0.2, maximum: 1.1}}}
          OFFSET: &twist {DISTRIBUTION: {NAME: uniform, PARAMETERS: {minimum: -0.1, maximum: 0.1}}}
        e2: {TIE: LENS.MASS_PROFILE_1.e2, SCALE: *alignment, OFFSET: *twist}
        center_x: &x
          TIE: LENS.MASS_PROFILE_1.center_x
          OFFSET: &miscentring {DISTRIBUTION: {NAME: normal, PARAMETERS: {mean: 0, std: 0.02}}}
        center_y: &y {TIE: LENS.MASS_PROFILE_1.center_y, OFFSET: *miscentring}
    LIGHT_PROFILE_2: # a bulge or an inner disk
      NAME: SERSIC_ELLIPSE
      PARAMETERS:
        magnitude:
          TIE: LENS.LIGHT_PROFILE_1.magnitude
          OFFSET: {DISTRIBUTION: {NAME: uniform, PARAMETERS: {minimum: 1.5, maximum: 5.0}}}
        R_sersic: {DISTRIBUTION: {NAME: uniform, PARAMETERS: {minimum: 0.2, maximum: 1.5}}}
        n_sersic: {DISTRIBUTION: {NAME: uniform, PARAMETERS: {minimum: 0.7, maximum: 3.0}}}
        e1:
          TIE: LENS.LIGHT_PROFILE_1.e1
          SCALE: &flattening {DISTRIBUTION: {NAME: uniform, PARAMETERS: {minimum: 0.5, maximum: 1.3}}}
          OFFSET: *twist
        e2: {TIE: LENS.LIGHT_PROFILE_1.e2, SCALE: *flattening, OFFSET: *twist}
        center_x: {TIE: LENS.LIGHT_PROFILE_1.center_x}
        center_y: {TIE: LENS.LIGHT_PROFILE_1.center_y}
    LIGHT_PROFILE_3: # an envelope
      NAME: SERSIC_ELLIPSE
      PARAMETERS:
        magnitude:
          TIE: LENS.LIGHT_PROFILE_1.magnitude
          OFFSET: {DISTRIBUTION: {NAME: uniform, PARAMETERS: {minimum: 0.5, maximum: 4.0}}}
        R_sersic: {DISTRIBUTION: {NAME: uniform, PARAMETERS: {minimum: 1.5, maximum: 5.0}}}
        n_sersic: {DISTRIBUTION: {NAME: uniform, PARAMETERS: {minimum: 0.5, maximum: 1.5}}}
        e1: {TIE: LENS.LIGHT_PROFILE_1.e1, SCALE: *flattening, OFFSET: *twist}
        e2: {TIE: LENS.LIGHT_PROFILE_1.e2, SCALE: *flattening, OFFSET: *twist}
        center_x: *x
        center_y: *y
  GALAXY_2:
    NAME: NEIGHBOUR
    LIGHT_PROFILE_1:
      NAME: SERSIC_ELLIPSE
      PARAMETERS:
        magnitude: {DISTRIBUTION: {NAME: uniform, PARAMETERS: {minimum: 20.5, maximum: 28.0}}}
        R_sersic: {DISTRIBUTION: {NAME: uniform, PARAMETERS: {minimum: 0.04, maximum: 0.6}}}
        n_sersic: &disk {DISTRIBUTION: {NAME: uniform, PARAMETERS: {minimum: 0.6, maximum: 2.5}}}
        e1: &shape {DISTRIBUTION: {NAME: uniform, PARAMETERS: {minimum: -0.35, maximum: 0.35}}}
        e2: *shape
        center_x: &anywhere {DISTRIBUTION: {NAME: uniform, PARAMETERS: {minimum: -4, maximum: 4}}}
        center_y: *anywhere
  GALAXY_3:
    NAME: SOURCE
    LIGHT_PROFILE_1:
      NAME: SERSIC_ELLIPSE
      PARAMETERS:
        magnitude: {DISTRIBUTION: {NAME: uniform, PARAMETERS: {minimum: 21.5, maximum: 26.0}}}
        R_sersic: {DISTRIBUTION: {NAME: lognormal, PARAMETERS: {mean: -1.8, sigma: 0.6}}}
        n_sersic: *disk
        e1: *shape
        e2: *shape
        # Well within the Einstein radius, where a source is magnified enough to be found.
        center_x: &behind
          TIE: LENS.MASS_PROFILE_1.theta_E
          SCALE: {DISTRIBUTION: {NAME: normal, PARAMETERS: {mean: 0, std: 0.25}}}
        center_y: *behind
    LIGHT_PROFILE_2: &clump
      NAME: SERSIC_ELLIPSE
      PARAMETERS:
        magnitude:
          TIE: SOURCE.LIGHT_PROFILE_1.magnitude
          OFFSET: {DISTRIBUTION: {NAME: uniform, PARAMETERS: {minimum: 0.3, maximum: 5.0}}}
        R_sersic: {DISTRIBUTION: {NAME: lognormal, PARAMETERS: {mean: -2.4, sigma: 0.6}}}
        n_sersic: 1
        e1: *shape
        e2: *shape
        center_x:
          TIE: SOURCE.LIGHT_PROFILE_1.center_x
          OFFSET: &scatter {DISTRIBUTION: {NAME: normal, PARAMETERS: {mean: 0, std: 0.22}}}
        center_y: {TIE: SOURCE.LIGHT_PROFILE_1.center_y, OFFSET: *scatter}
    LIGHT_PROFILE_3: *clump

GEOMETRY:
  CONFIGURATION_1:
    NAME: LENSES
    FRACTION: 1
    PLANE_1:
      OBJECT_1: LENS
      OBJECT_2: NEIGHBOUR
      OBJECT_3: NEIGHBOUR
      PARAMETERS: {REDSHIFT: 0.2}
    PLANE_2:
      OBJECT_1: SOURCE
      PARAMETERS: {REDSHIFT: 0.7}
