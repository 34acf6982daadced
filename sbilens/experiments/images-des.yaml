# The study of Tamargo-Arizmendi 2023: five parameters of a lens, learnt from clean simulations and
# inferred in DES conditions. Any setting can also be changed as key=value on the command line.
seed: 0
images:
  # deeplenstronomy configs, relative to this file or built in. To edit one, save the output of
  # `sbilens init des_source` beside this file.
  source: des_source.yaml
  target: des_target.yaml # its labels are used only to judge the models, and for the ceiling
  size: 200000 # images in each domain
  test_size: 2000
  training:
    recipe: default # or paper
    epochs: 6
  # Further models that `sbilens run` trains and reports side by side. `baselines=null` drops them.
  # `images-paper` has the talk's own recipe.
  baselines:
    no adaptation: {data: source}
    ceiling: {data: target}
    ceiling with context: {data: target, training: {context: true}} # told the seeing and noise
