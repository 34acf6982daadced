# The recipe of the built-in model `lens`. To make it your own:
#   sbilens init lens > my-lens.yaml      then edit it; what you delete keeps its value here
#   sbilens train my-lens.yaml -o my-lens
seed: 0
lenses:
  size: 1000 # lenses that `simulate` writes
  views: 136000 # lenses that the network learns from
  fits: 8000 # other lenses, which are fitted, to learn how far the fit can be trusted; a third more are quasars
  training: {width: 128, epochs: 8, batch_size: 192, learning_rate: 0.0025, weight_decay: 0.1}

  # Each value is a number or one of these, whose arguments may again be distributions:
  #   {uniform: [low, high]}         {log_uniform: [low, high]}
  #   {normal: [mean, sigma]}        {log_normal: [median, sigma of ln]}
  #   {power: [low, high, p]}        low + (high - low) u^p, for u uniform from 0 to 1
  #   {beta: [a, b, high]}           {tanh_normal: [middle, reach, sigma]}
  #   {clipped: [value, low, high]}  {either: [share, value in that share, value in the rest]}
  # Lengths are in arcseconds. A `scatter` is the sigma of each of a vector's two components, and a
  # `colour` is log10 of the flux in the reddest band over that in the bluest. Brightness is drawn as
  # signal-to-noise, and apart from the mass, so that no zero point or scaling relation is learnt.
  population:
    mass: # a power law with external shear
      theta_E: # wider than the 0.4 to 3 that is promised, so that a lens outside can be flagged
        either: [0.3, {log_uniform: [0.25, 3.8]}, {clipped: [{log_normal: [1.2, 0.36]}, 0.2959, 3.605]}]
      slope: {tanh_normal: [2.03, 0.72, {either: [0.3, 0.42, 0.21]}]}
      ellipticity: {uniform: [0.4, 1.25]} # times the light's
      ellipticity_scatter: {either: [0.3, 0.12, 0.05]}
      largest_ellipticity: 0.52
      centre_scatter: {either: [0.25, 0.055, 0.018]} # about the light's
      shear_scatter: {either: [0.3, {either: [0.15, 0.16, 0.08]}, 0.035]}
      largest_shear: 0.36
    multipoles: # a_m over the Einstein radius
      order_3_scatter: {either: [0.7, 0.003, 0]}
      order_4_scatter: {either: [0.7, 0.006, 0]}
    halo: # stars and a dark halo, labelled by the power law that lenses as they do
      slope_gap: 0.1 # they replace a power law whose slope is this near to theirs
      dark_share: {uniform: [0.15, 0.7]} # of the mass within the Einstein radius
      slope: {uniform: [1.25, 1.7]}

    galaxy: # a Sersic spheroid, with a core and either an envelope or a disc
      centre_scatter: 0.07 # about the middle of the cutout
      off_centre_share: 0.35
      off_centre_distance: {power: [0, 1.1, 0.5]}
      axis_ratio: {uniform: [{either: [0.3, 0.4, 0.6]}, 0.97]}
      radius: {log_uniform: [0.3, 3.2]}
      index: {uniform: [2, 6]}
      colour: {either: [0.12, {uniform: [-0.2, 0.3]}, {uniform: [0.2, 1.1]}]}
      part_colour: {normal: [0, 0.05]} # added for each of its three parts
      outer_ellipticity_scatter: 0.035 # of the envelope or disc
      outer_centre_scatter: 0.025 # in radii
      outer_index: {uniform: [0.5, 1.5]}
      boxiness: {normal: [0, 0.025]}
      lopsidedness: {normal: [0, 0.015]}
      arm_contrast: {uniform: [0.05, 0.5]}
      dust_depth: {uniform: [0.05, 0.7]}
    core: # here and in the next two, ellipticity, radius and flux are over the spheroid's
      ellipticity: {uniform: [0.3, 1.6]}
      ellipticity_scatter: 0.04
      radius: {log_uniform: [0.08, 0.6]}
      index: {uniform: [0.7, 2.5]}
      flux: {log_uniform: [0.005, 0.3]}
    envelope:
      ellipticity: {uniform: [0.6, 1.5]}
      radius: {log_uniform: [1, 3]}
      flux: {log_uniform: [0.02, 0.7]}
      arms_share: 0.03
      ring_share: 0.06
      ring_contrast: {uniform: [0.03, 0.12]}
      dust_share: 0.06
    disc:
      share: 0.25
      bulge_radius: 0.6 # times the galaxy's `radius`
      axis_ratio: {uniform: [0.15, 0.75]}
      radius: {log_uniform: [0.7, 3]}
      flux: {log_uniform: [0.25, 4]}
      bluer_colour: {uniform: [0, 0.3]}
      arms_share: 0.4
      ring_share: 0.3
      ring_contrast: {uniform: [0.03, 0.4]}
      dust_share: 0.35
    spiral: # late types, which look like lenses and seldom are
      share: 0.1
      absent_share: 0.85 # have no lensed source
      merger_share: 0.35
      axis_ratio: {uniform: [0.25, 1]}
      radius: {log_uniform: [0.3, 2.5]}
      flux: {log_uniform: [2, 40]}
      arms_share: 0.85
      arm_contrast: {uniform: [0.2, 1.5]}
      bar_share: 0.5
      bar_contrast: {uniform: [0.3, 2]}
      knot_contrast: {log_uniform: [0.2, 4]}
      ring_share: 0.4
      ring_contrast: {uniform: [0.2, 1.5]}
      dust_share: 0.4

    neighbours: # up to four
      share: {uniform: [0, 0.9]}
      distance: {power: [0.5, 5.7, 0.7]}
      axis_ratio: {uniform: [0.3, 1]}
      radius: {log_uniform: [0.04, 0.7]}
      index: {uniform: [0.5, 2.5]}
      snr: {either: [0.2, {log_uniform: [30, 800]}, {log_uniform: [4, 50]}]}
      colour: {uniform: [-0.4, 0.9]}
      mass: {log_normal: [0.25, 0.8]} # its Einstein radius over the lens's, over the root of their fluxes' ratio
      weighed_within: 2 # Einstein radii; mass further out is the environment's
    satellite: # in place of the first neighbour
      share: 0.12
      distance: {uniform: [0.55, 2]} # in Einstein radii
      flux: {log_uniform: [0.005, {either: [0.2, 0.7, 0.12]}]} # over the galaxy's
      axis_ratio: {uniform: [0.5, 1]}
      radius: {log_normal: [0.8, 0.4]} # times the galaxy's, and the root of `flux`
      index: {uniform: [1, 4]}
      mass: {log_normal: [0.7, 0.4]}

    source: # a Sersic galaxy
      absent_share: 0.05 # these teach the flag `no lens`
      distance: {beta: [1.5, 2.9, 0.9]} # from the lens, in Einstein radii
      axis_ratio: {uniform: [0.25, 1]}
      radius: {clipped: [{log_normal: [0.15, 0.65]}, 0.03, 0.8]}
      index: {log_uniform: [0.5, 3]}
      colour: {either: [0.12, {uniform: [0.2, 0.8]}, {uniform: [-0.6, 0.25]}]}
      least_snr: 16 # of the arcs, which is log-uniform up to `greatest_arc_snr` below
      snr_factor: {either: [0.06, {log_uniform: [1, 8]}, 1]}
      snr_pivot: 300 # behind a galaxy of more signal-to-noise than this, arcs brighten
      snr_power: 0.3 # as this power of it
    clumps: # up to four; lengths and fluxes are over the source's
      share: {uniform: [0.1, 1]}
      scatter: {uniform: [0.5, 1.4]}
      far_share: 0.5 # of the fourth
      far_scatter: 0.4 # arcsec
      axis_ratio: {uniform: [0.35, 1]}
      radius: {log_uniform: [0.15, 0.9]}
      index: {uniform: [0.5, 1.2]}
      flux: {log_uniform: [0.03, 0.9]}
      colour: {normal: [0, 0.12]}
    quasar: # or a supernova, whose host is the source
      share: 0.2
      distance: {either: [0.65, {power: [0, 0.2, 0.7]}, {beta: [2, 3, 0.8]}]}
      image_snr: {log_uniform: [60, 20000]} # of the brightest, in the sky's noise
      microlensing: {log_normal: [1, {either: [0.15, 0.7, 0.25]}]} # the factor on each image's flux
      place_scatter: {uniform: [0.001, 0.005]} # of each image, by substructure
      colour: {uniform: [-0.3, 0.5]}
      snr_factor: {log_uniform: [0.7, 6]} # on the host's
      no_host_share: 0.12
      no_galaxy_share: 0.12
      supernova_share: 0.1 # lie off their host's centre

    space:
      share: 0.62
      fwhm: {uniform: [0.08, 0.21]}
      pixel: {either: [0.6, {uniform: [0.09, 0.11]}, {uniform: [0.075, 0.15]}]} # as the network sees it
      half_pixel_share: 0.75 # of images sharper than 0.15, which the fit gets on pixels half as large
      moffat_beta: {either: [0.2, {log_uniform: [3.5, 30]}, {uniform: [1.7, 3.5]}]}
      depth: {log_uniform: [8, 200]} # the root of the sky's counts in a pixel, which sets the shot noise
      galaxy_snr: {log_uniform: [50, 15000]} # within 1 arcsec
      greatest_arc_snr: 250
      several_bands_share: 0.12
    ground:
      share: 0.3
      fwhm: {uniform: [0.5, 1.4]}
      pixel: {uniform: [0.15, 0.3]}
      moffat_beta: {either: [0.15, {log_uniform: [5, 30]}, {uniform: [2.2, 5]}]}
      depth: {log_uniform: [30, 500]}
      galaxy_snr: {log_uniform: [30, 2000]}
      greatest_arc_snr: 160
      several_bands_share: 0.65
    between: # all other images, which are otherwise as from space
      fwhm: {uniform: [0.2, 0.5]}
      pixel: {uniform: [0.09, 0.2]}

    field: # half of the cutout's side
      narrowest: 1.5
      widest: 5.2
      tight: {uniform: [1.3, 2.8]} # in Einstein radii
      roomy_share: 0.6 # lie between tight and widest
      widest_share: 0.5 # of the roomy
      arbitrary_share: 0.04 # take no account of the arcs
      misaligned_share: 0.3 # of the redder bands
      misalignment: 0.3 # pixels
    psf:
      known_share: 0.85
      diffracted_share: 0.5 # of those sharper than 0.3 have rings and spikes; all others are Moffats
      aberration: {uniform: [0.03, 0.15]} # radians in each of eight modes
      aberration_error: {uniform: [0.02, 0.1]}
      redder_fwhm: {uniform: [0.72, 1.2]} # over that in the bluest band
      ellipticity_scatter: 0.025
      sharp_fwhm_error: {log_normal: [1, {either: [0.5, 0.1, 0.04]}]} # the given PSF over the true, if sharper than 0.3
      fwhm_error: {log_normal: [1, 0.04]}
      beta_error: {log_normal: [1, 0.1]}
      ellipticity_error_scatter: 0.012
      kept_radius: {uniform: [0.6, 1.05]}
    noise: # levels are in units of the sky's noise
      known_share: 0.85
      shot_noise_mapped_share: 0.8
      correlated_share: 0.5
      correlation: {uniform: [0, 0.25]} # the weight of each neighbouring pixel
      cosmic_rays_share: 0.12 # of images sharper than 0.3
      sky_level: {normal: [0, 0.2]}
      unsubtracted_share: 0.15
      unsubtracted_level: {uniform: [0, 100]}
    masks:
      blobs_share: 0.4
      edge_share: 0.08
      column_share: 0.04
      specks_share: 0.08
      circle_share: 0.05
