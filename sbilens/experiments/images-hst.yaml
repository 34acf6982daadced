# SLACS-like lenses in HST images: faint arcs under a bright galaxy, among neighbours.
# Any setting can also be changed as key=value on the command line.
seed: 0
images:
  # A deeplenstronomy config, relative to this file or built in. To edit it, save the output of
  # `sbilens init hst` beside this file.
  source: hst.yaml
  size: 100000
  test_size: 2000
  training:
    epochs: 6
    width: 32
    contrast: true # also show the network the image less its smooth light
    blemishes: true # train with the masks, sky errors and correlated noise of real cutouts
