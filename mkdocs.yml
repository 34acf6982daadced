site_name: sbilens
site_dir: build/site
strict: true
theme: {name: readthedocs, highlightjs: false} # highlighting is fetched from another site
extra_css: [site.css]
validation: {omitted_files: warn, anchors: warn}
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            show_root_heading: true
            show_source: false
            heading_level: 3
            docstring_options: {warn_unknown_params: false}
nav:
  - index.md
  - Tutorials:
      - tutorials/lenses.md
      - tutorials/kappa.md
      - tutorials/quasars.md
      - tutorials/survey.md
      - tutorials/simulator.md
  - Real data:
      - lens.md
      - quasars.md
      - cutouts.md
      - lens-outputs.md
      - lens-steering.md
      - lens-fit.md
      - kappa.md
      - real-data.md
      - outputs.md
      - flags.md
      - population.md
      - h0.md
  - Your own models:
      - images.md
      - sightlines.md
      - training.md
      - adaptation.md
      - own-simulator.md
      - calibration.md
      - posteriors.md
      - scale.md
      - api.md
  - The science:
      - methods.md
      - results.md
      - limits.md
      - conventions.md
  - Reference:
      - glossary.md
      - settings.md
      - reference.md
      - architecture.md
