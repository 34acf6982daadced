"""`sbilens init`: a built-in experiment, to edit."""

from sbilens.experiments.loading import BUILT_IN_FOLDER, CONFIG_FOLDER, built_in_names


def init(experiment: str) -> str:
    """The commented YAML of a built-in experiment, or of an image config that one names."""
    for folder in (BUILT_IN_FOLDER, CONFIG_FOLDER):
        for path in folder.glob("*.yaml"):
            if experiment in (path.stem, path.name):
                return path.read_text(encoding="utf-8")
    raise ValueError(f"{experiment}: is not built in. Choose {', '.join(built_in_names())}.")
