"""Reading the SPECIES of a config: galaxies, point sources and noise sources."""

import re
from dataclasses import dataclass, field

import numpy as np

from .builder import PriorBuilder
from .cosmology import FlatCosmology
from .distributions import uniform
from .fields import Block, is_number
from .prior import POWER_LAW_SLOPES
from .profiles import OPTIONAL, profile_parameters
from .rules import Constant, Derived, Reference, Rule, affine
from .scene import BATCHED_LIGHTS, BATCHED_MASSES, Profile

FOREGROUND = "Foreground"

# SPECIAL brightens each band by this share of the stated magnitudes; other bands are unchanged.
BRIGHTENING: dict[str, dict[str, float] | None] = {
    "BRIGHTEN_EVERYTHING": None,
    "MAKE_BLUEER": {"g": 1.0, "r": 0.5},
    "MAKE_REDDER": {"i": 0.5, "z": 1.0, "Y": 1.5},
}


@dataclass
class SpeciesReader:
    """Adds objects to a prior. Each method's `place` is a name such as PLANE_1-OBJECT_2."""

    builder: PriorBuilder
    cosmology: FlatCosmology
    half_field: float  # arcsec
    source_redshift: str = ""  # its name, once the planes are known
    spare: dict[str, str] = field(default_factory=dict)  # origins of parameters that draw nothing

    def galaxy(
        self, block: Block, place: str, *, deflects: bool
    ) -> tuple[list[Profile], list[Profile]]:
        """The galaxy's light profiles, and its mass and shear profiles."""
        stems = ("LIGHT_PROFILE", "MASS_PROFILE", "SHEAR_PROFILE")
        block.allow("NAME", "PARAMETERS", "SPECIAL", "MODEL", numbered=stems)
        lights = [self._profile(block, key, place) for key in block.numbered("LIGHT_PROFILE")]
        keys = block.numbered("MASS_PROFILE") + block.numbered("SHEAR_PROFILE")
        masses = [self._profile(block, key, place) for key in keys if deflects]
        extras = block.block("PARAMETERS", optional=True)
        for key in extras.content:
            if not str(key).isidentifier() or key == "REDSHIFT":
                raise extras.error(key, "choose a name of letters, digits and _, not REDSHIFT")
            self.spare[self.builder.read(place, extras, key)] = extras.where(key)
        self._special(block.block("SPECIAL", optional=True))
        return lights, masses

    def _profile(self, galaxy: Block, key: str, place: str) -> Profile:
        block, prefix, is_light = galaxy.block(key), f"{place}-{key}", key.startswith("LIGHT")
        block.allow("NAME", "PARAMETERS")
        name, given = block.text("NAME"), block.block("PARAMETERS")
        defaults = profile_parameters(block, is_light=is_light)
        given.allow(*defaults, *["amp"] * is_light, *["sigma_v"] * ("theta_E" in defaults))
        for loser, winner in (("amp", "magnitude"), ("theta_E", "sigma_v")):
            if loser in given and winner in given:
                self.builder.notes.append(f"{given.where(loser)}: {winner} is used instead")
        if name == "EPL":
            self.builder.prior.domains[f"{prefix}-gamma"] = POWER_LAW_SLOPES
        takes_lists = name not in (BATCHED_LIGHTS if is_light else BATCHED_MASSES)
        lists, parameters = {}, []
        for parameter, default in defaults.items():
            value = given.get(parameter, None)
            if takes_lists and isinstance(value, list) and all(map(is_number, value)):
                lists[parameter] = value
                continue
            if parameter == "theta_E" and "sigma_v" in given:
                self._einstein_radius(given, place, prefix)
            elif parameter in given or default is None:
                self.builder.read(place, given, parameter, prefix=prefix)
            elif default is OPTIONAL:
                continue
            else:
                self.builder.set(f"{prefix}-{parameter}", Constant(default), given.where(parameter))
            parameters.append(parameter)
        return Profile(name, prefix, tuple(parameters), lists)

    def _einstein_radius(self, given: Block, place: str, prefix: str) -> None:
        sigma_v = self.builder.read(place, given, "sigma_v", prefix=prefix)
        inputs = tuple(map(Reference, (sigma_v, f"{place}-REDSHIFT", self.source_redshift)))
        rule = Derived(self.cosmology.einstein_radius, inputs)
        self.builder.set(f"{prefix}-theta_E", rule, given.where("sigma_v"))

    def _special(self, block: Block) -> None:
        """As in deeplenstronomy, this acts on that profile of every object placed so far."""
        modes = Block({str(k).upper(): value for k, value in block.content.items()}, block.path)
        modes.allow(*BRIGHTENING)
        for mode, entries in modes.content.items():
            for entry in entries if isinstance(entries, list) else [entries]:
                match = re.fullmatch(r"(LIGHT_PROFILE_\d+)-(\d+\.?\d*)", str(entry))
                rules = self.builder.prior.rules
                names = [n for n in rules if match and n.endswith(f"{match[1]}-magnitude")]
                if not (match and names):
                    raise modes.error(mode, f"'{entry}' must read like LIGHT_PROFILE_1-0.5")
                shares, bands = BRIGHTENING[mode], self.builder.bands
                shift = [-float(match[2]) * (shares.get(b, 0) if shares else 1) for b in bands]
                for name in names:
                    rules[name] = affine(rules[name], Constant(1.0), Constant(tuple(shift)))

    def point_source(self, block: Block, place: str, host: str | None) -> Profile:
        """A point anywhere in the field, or at `sep` from the light centre of the object `host`."""
        block.allow("NAME", "HOST", "PARAMETERS", "MODEL")
        given = block.block("PARAMETERS")
        given.allow("magnitude", "sep", "sep_unit", "angle")
        self.builder.read(place, given, "magnitude")
        if host is None or "sep" not in given:
            why = "without sep" if host else "for a Foreground point, which falls anywhere"
            for key in sorted(given.content.keys() - {"magnitude"}):
                self.builder.notes.append(f"{given.where(key)}: has no effect {why}")
        if host is None:
            axes, anywhere = ("ra_image", "dec_image"), uniform(-self.half_field, self.half_field)
            position = [anywhere, anywhere]
        else:
            axes = ("ra", "dec")
            position = [Reference(f"{host}-LIGHT_PROFILE_1-center_{axis}") for axis in "xy"]
            if "sep" in given:
                position = self._offset(position, given, place)
        for axis, rule in zip(axes, position, strict=True):
            self.builder.set(f"{place}-{axis}", rule, given.path)
        return Profile("POINT", place, (*axes, "magnitude"))

    def _offset(self, centre: list[Rule], given: Block, place: str) -> list[Rule]:
        distance: Rule = Reference(self.builder.read(place, given, "sep"))
        if given.choice("sep_unit", ("arcsec", "kpc")) == "kpc":
            inputs = (distance, Reference(f"{place}-REDSHIFT"))
            distance = Derived(self.cosmology.angle, inputs, limits=(-np.inf, np.inf))
        if "angle" in given:
            self.builder.read(place, given, "angle")
        else:
            self.builder.set(f"{place}-angle", uniform(0, 2 * np.pi), given.path)
        angle = (Reference(f"{place}-angle"),)
        return [
            affine(distance, Derived(function, angle, limits=(-1, 1)), start)
            for function, start in zip((np.cos, np.sin), centre, strict=True)
        ]

    def noise_source(self, block: Block, place: str) -> str:
        """The name of its mean, in counts per second and pixel."""
        block.allow("NAME", "PARAMETERS")
        block.choice("NAME", ("POISSON_NOISE",))
        block.block("PARAMETERS").allow("mean")
        return self.builder.read(place, block.block("PARAMETERS"), "mean")
