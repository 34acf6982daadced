site_name: sbilens
site_dir: build/site
strict: true
theme: readthedocs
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
  - Lenses:
      - lens.md
      - cutouts.md
      - lens-fit.md
      - images.md
      - adaptation.md
  - Sightlines:
      - kappa.md
      - real-data.md
      - population.md
      - sightlines.md
  - Any model:
      - own-simulator.md
      - training.md
      - calibration.md
      - posteriors.md
      - scale.md
      - api.md
  - Reference:
      - results.md
      - settings.md
      - conventions.md
      - glossary.md
      - reference.md
      - architecture.md
