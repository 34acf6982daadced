# The source domain: galaxy-galaxy lenses in deep images with constant seeing.
# The priors are those of the pax_original configs in deepskies/DomainAdaptiveMVEforLensModeling.
# Angles are in arcseconds. docs/images.md describes every key.

DATASET:
  NAME: des_source
  PARAMETERS: {SIZE: 200000, SEED: 10}

COSMOLOGY:
  PARAMETERS: {H0: 70, Om0: 0.3}

IMAGE:
  PARAMETERS:
    numPix: 40
    pixel_scale: 0.263 # DECam
    psf_type: GAUSSIAN
    exposure_time: 90 # seconds, for each exposure
    read_noise: 7 # electrons
    ccd_gain: 6.083

SURVEY:
  PARAMETERS:
    BANDS: g
    seeing: 0.9 # FWHM
    magnitude_zero_point: 30.0 # gives one electron per second
    sky_brightness: 23.5 # magnitudes per square arcsecond
    num_exposures: 10

SPECIES:
  GALAXY_1:
    NAME: LENS
    MASS_PROFILE_1: # these five are the inference targets
      NAME: SIE
      PARAMETERS:
        theta_E: {DISTRIBUTION: {NAME: uniform, PARAMETERS: {minimum: 0.5, maximum: 3.0}}}
        e1: {DISTRIBUTION: {NAME: uniform, PARAMETERS: {minimum: -0.2, maximum: 0.2}}}
        e2: {DISTRIBUTION: {NAME: uniform, PARAMETERS: {minimum: -0.2, maximum: 0.2}}}
        center_x: {DISTRIBUTION: {NAME: uniform, PARAMETERS: {minimum: -1, maximum: 1}}}
        center_y: {DISTRIBUTION: {NAME: uniform, PARAMETERS: {minimum: -1, maximum: 1}}}
    SHEAR_PROFILE_1:
      NAME: SHEAR
      PARAMETERS:
        gamma1: {DISTRIBUTION: {NAME: uniform, PARAMETERS: {minimum: -0.05, maximum: 0.05}}}
        gamma2: {DISTRIBUTION: {NAME: uniform, PARAMETERS: {minimum: -0.05, maximum: 0.05}}}
    LIGHT_PROFILE_1: # faint, and always in the middle, so it does not reveal the mass centre
      NAME: SERSIC_ELLIPSE
      PARAMETERS:
        magnitude: {DISTRIBUTION: {NAME: uniform, PARAMETERS: {minimum: 22, maximum: 25}}}
        R_sersic: 1
        n_sersic: 4
        e1: 0
        e2: 0.5
        center_x: 0
        center_y: 0
  GALAXY_2:
    NAME: SOURCE
    LIGHT_PROFILE_1:
      NAME: SERSIC_ELLIPSE
      PARAMETERS:
        magnitude: {DISTRIBUTION: {NAME: uniform, PARAMETERS: {minimum: 19, maximum: 24}}}
        R_sersic: {DISTRIBUTION: {NAME: uniform, PARAMETERS: {minimum: 0.5, maximum: 1}}}
        n_sersic: {DISTRIBUTION: {NAME: uniform, PARAMETERS: {minimum: 2, maximum: 4}}}
        e1: {DISTRIBUTION: {NAME: uniform, PARAMETERS: {minimum: -0.2, maximum: 0.2}}}
        e2: {DISTRIBUTION: {NAME: uniform, PARAMETERS: {minimum: -0.2, maximum: 0.2}}}
        center_x: 0
        center_y: 0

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
