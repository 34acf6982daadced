"""Control fields in a file, with all that it takes to read other lenses exactly alike."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from sbilens.observations.fields.cutting import Cuts, Fields
from sbilens.observations.fields.pointings import places
from sbilens.observations.galaxies.observing import Observing
from sbilens.observations.galaxies.reading import Catalog
from sbilens.runtime import files, hdf5
from sbilens.simulators.sightlines.photometry import Catalogs

KIND = "controls"
_OF_FIELDS = ("ra", "dec", "open_fraction", "covered")
_OF_GALAXIES = ("offsets", "x", "y", "magnitudes")


@dataclass(frozen=True)
class SavedControls:
    """`settings` names all else that they depend on, which a run that reuses them must share."""

    path: Path
    settings: dict

    def write(self, controls: Fields, cuts: Cuts, catalog: Catalog, seed: int) -> None:
        config = {"settings": self.settings, "cuts": asdict(cuts)}
        with hdf5.create(self.path, KIND, parameters=[], config=config, seed=seed) as file:
            file.update({name: getattr(controls, name) for name in _OF_FIELDS})
            file.update({name: getattr(controls.catalogs, name) for name in _OF_GALAXIES})
            file.create_group("tiles").update(catalog.extents)

    def read(self, catalog: Catalog) -> tuple[Fields, Cuts]:
        """The catalog learns where its tiles lie, and so needs no scan."""
        with hdf5.reading(self.path, KIND) as file:
            config, known = json.loads(file.attrs["config"]), file["tiles"]
            ra, dec, open_fraction, covered = (file[name][:] for name in _OF_FIELDS)
            galaxies = Catalogs(*(file[name][:] for name in _OF_GALAXIES))
            catalog.extents = {mark: known[mark][:] for mark in catalog.marks if mark in known}
        given = json.loads(files.to_json(self.settings))
        others = [name for name in given if given[name] != config["settings"].get(name)]
        tiles = zip(catalog.files, catalog.marks, strict=True)
        others += [f"catalog than {path}" for path, mark in tiles if mark not in catalog.extents]
        if others:
            raise ValueError(
                f"{self.path}: was saved with another {others[0]}. Lenses and controls must be "
                "read alike: give the same, or make new controls with --save-controls."
            )
        observing = config["cuts"].pop("observing")
        observing = Observing(**observing | {"bands": tuple(observing["bands"])})
        none = Catalogs(0 * galaxies.offsets, *(getattr(galaxies, n)[:0] for n in _OF_GALAXIES[1:]))
        controls = Fields(
            **vars(places(ra, dec)),
            flags=[""] * len(ra),
            catalogs=galaxies,
            modelled=none,
            open_fraction=open_fraction,
            covered=covered,
        )
        return controls, Cuts(observing, **config["cuts"])
