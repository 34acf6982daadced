# Galaxy-scale lenses in deep ground-based g-band images, such as those of the CFHT Legacy Survey.
# Use it as `sbilens run images-hst -o out source=cfht.yaml`. Angles are in arcseconds.

DATASET:
  NAME: cfht
  PARAMETERS: {SIZE: 100000, SEED: 0}

COSMOLOGY:
  PARAMETERS: {H0: 70, Om0: 0.3}

IMAGE:
  PARAMETERS:
    numPix: 41
    pixel_scale: 0.186 # MegaCam
    psf_type: MOFFAT
    moffat_beta: {DISTRIBUTION: {NAME: uniform, PARAMETERS: {minimum: 2.5, maximum: 4.5}}}
    exposure_time: 100 # at a zero point of 30, as many electrons as 2,500 s at MegaCam's own
    background_noise: {DISTRIBUTION: {NAME: uniform, PARAMETERS: {minimum: 0.4, maximum: 1.6}}}

SURVEY:
  PARAMETERS:
    BANDS: g
    seeing: {DISTRIBUTION: {NAME: uniform, PARAMETERS: {minimum: 0.55, maximum: 1.1}}}
    magnitude_zero_point: 30
    num_exposures: 1

SPECIES:
  GALAXY_1:
    NAME: LENS
    MASS_PROFILE_1:
      NAME: SIE
      PARAMETERS:
        theta_E: {DISTRIBUTION: {NAME: uniform, PARAMETERS: {minimum: 0.6, maximum: 2.5}}}
        e1: &shape {DISTRIBUTION: {NAME: uniform, PARAMETERS: {minimum: -0.25, maximum: 0.25}}}
        e2: *shape
        center_x: &centre {DISTRIBUTION: {NAME: uniform, PARAMETERS: {minimum: -0.2, maximum: 0.2}}}
        center_y: *centre
    SHEAR_PROFILE_1:
      NAME: SHEAR
      PARAMETERS:
        gamma1: &shear {DISTRIBUTION: {NAME: normal, PARAMETERS: {mean: 0, std: 0.04}}}
        gamma2: *shear
    LIGHT_PROFILE_1:
      NAME: SERSIC_ELLIPSE
      PARAMETERS:
        magnitude: {DISTRIBUTION: {NAME: uniform, PARAMETERS: {minimum: 20.0, maximum: 24.0}}}
        R_sersic: {DISTRIBUTION: {NAME: uniform, PARAMETERS: {minimum: 0.3, maximum: 2.0}}}
        n_sersic: {DISTRIBUTION: {NAME: uniform, PARAMETERS: {minimum: 2.5, maximum: 5.0}}}
        e1:
          TIE: LENS.MASS_PROFILE_1.e1
          OFFSET: &twist {DISTRIBUTION: {NAME: normal, PARAMETERS: {mean: 0, std: 0.08}}}
        e2: {TIE: LENS.MASS_PROFILE_1.e2, OFFSET: *twist}
        center_x: {TIE: LENS.MASS_PROFILE_1.center_x}
        center_y: {TIE: LENS.MASS_PROFILE_1.center_y}
  GALAXY_2:
    NAME: SOURCE
    LIGHT_PROFILE_1:
      NAME: SERSIC_ELLIPSE
      PARAMETERS:
        magnitude: {DISTRIBUTION: {NAME: uniform, PARAMETERS: {minimum: 22.5, maximum: 26.0}}}
        R_sersic: {DISTRIBUTION: {NAME: lognormal, PARAMETERS: {mean: -1.6, sigma: 0.6}}}
        n_sersic: {DISTRIBUTION: {NAME: uniform, PARAMETERS: {minimum: 0.6, maximum: 2.5}}}
        e1: *shape
        e2: *shape
        center_x: &behind
          TIE: LENS.MASS_PROFILE_1.theta_E
          SCALE: {DISTRIBUTION: {NAME: normal, PARAMETERS: {mean: 0, std: 0.25}}}
        center_y: *behind

GEOMETRY:
  CONFIGURATION_1:
    NAME: LENSES
    FRACTION: 1
    PLANE_1:
      OBJECT_1: LENS
      PARAMETERS: {REDSHIFT: 0.5}
    PLANE_2:
      OBJECT_1: SOURCE
      PARAMETERS: {REDSHIFT: 2.0}
