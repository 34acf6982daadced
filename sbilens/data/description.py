"""What posteriors say of themselves, which steers their tables, reports and populations."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, PositiveFloat, ValidationError

from sbilens.runtime.settings import Settings

_LENS_ANGLES = {"position_angle": 180.0, "shear_angle": 180.0}


class SharedError(Settings):
    """How an error that all rows share acts.

    Attributes:
        kind: A `shift` moves the data. A `scale` stretches the parameter, and its prior with it.
        from_controls: Whether it shrinks as the control fields cover more sky.
        in_rows: Whether each row's posterior is already widened by it.
    """

    kind: Literal["shift", "scale"] = "shift"
    from_controls: bool = False
    in_rows: bool = False


class Response(Settings):
    """How one parameter's estimates follow the truth, beside what their own widths imply.

    Attributes:
        gain: How far they move for a unit of truth, over how far they should. 1 is right.
        width: Their scatter at a fixed truth, over the scatter that they should have.
        offset: Their bias at the prior's mean, in the parameter's units.
        gain_error, width_error, offset_error: 1σ, the first two as fractions.
        posterior_std: Typical of the posteriors that these were measured on. Far narrower ones
            cannot be off by as much, so their gain and offset count for less.
    """

    gain: PositiveFloat = 1.0
    gain_error: float = 0.0
    width: PositiveFloat = 1.0
    width_error: float = 0.0
    offset: float = 0.0
    offset_error: float = 0.0
    posterior_std: float = 0.0


class Description(BaseModel):
    """Any other entry, such as the model's settings, is kept for people and steers nothing.

    Attributes:
        label: Which convergence κ is, such as `kappa_ext`.
        centred_on: Whether the fields of κ are centred on lenses, or point at random.
        z_lens, z_source: The redshifts of every row, where the context has none.
        bounds: Each parameter's prior range, None where it is open.
        periods: Of the parameters that are circular, such as 180 for a position angle.
        derived: The parameters that are functions of the others.
        fixed: Those that the user held, so that their draws do not vary.
        response: By parameter, as measured on held-out simulations.
        warnings: Doubts about all the rows together, which a population repeats.
        observed: Whether the rows are real data, and not simulations.
        aligned: Whether an alignment loss pulled a target's summaries onto the source's.
        calibration_verdict, calibration_summary: The model's, on held-out simulations.
        errors: How each of the `shared_errors` acts.
        control_area: Of the control fields in deg², and 0 if there are none.
        control_error_power: The controls' error falls as this power of their area.
        control_error_1deg2: The error on μ that 1 deg² would leave, where there are no controls.
        ordinary_flags: The flags that sound but faint objects often get.
        table_columns: The conditions and context that the table of estimates shows.
        categories: For the conditions that stand for words, the words that their values index.
        units: As astropy writes them, by name. With any, the table is also written as ECSV.
        cosmology: The `H0` and `OMEGA_M` behind any physical quantities.
    """

    model_config = ConfigDict(frozen=True, extra="allow")

    label: str | None = None
    centred_on: Literal["lens", "random"] | None = None
    z_lens: float | None = None
    z_source: float | None = None
    bounds: list[tuple[float | None, float | None]] | None = None
    periods: dict[str, PositiveFloat] = {}
    derived: tuple[str, ...] = ()
    fixed: tuple[str, ...] = ()
    response: dict[str, Response] = {}
    warnings: tuple[str, ...] = ()
    observed: bool = False
    aligned: bool = False
    calibration_verdict: str | None = None
    calibration_summary: str | None = None
    errors: dict[str, SharedError] = {}
    control_area: float | None = None
    control_error_power: float = 0.5
    control_error_1deg2: float | None = None
    ordinary_flags: tuple[str, ...] = ()
    table_columns: tuple[str, ...] = ()
    categories: dict[str, tuple[str, ...]] = {}
    units: dict[str, str] = {}
    cosmology: dict[str, float] = {}

    def __getitem__(self, name: str) -> Any:
        return dict(self)[name]

    def updated(self, **changes: Any) -> Self:
        return self.model_validate(dict(self) | changes)


def described(given: Description | Mapping[str, Any], shared_errors: Iterable[str]) -> Description:
    """`given`, checked, with all that formats 1 and 2 left to names and nested settings."""
    entries = dict(given)
    in_rows = entries.pop("shared_in_rows", ())
    entries["errors"] = {
        name: entries.get("errors", {}).get(name)
        or SharedError(
            kind="scale" if name.startswith("amplitude") else "shift",
            from_controls="controls" in name,
            in_rows=name in in_rows,
        )
        for name in shared_errors
    }
    sky = entries.get("instrument", {}).get("simulation") or {}
    entries.setdefault("z_lens", sky.get("lens_redshift"))
    entries.setdefault("z_source", sky.get("source_redshift"))
    kind = entries.get("inputs", {}).get("kind")
    if kind == "lenses":
        entries.setdefault("periods", _LENS_ANGLES)
        entries.setdefault("derived", ("magnification", "axis_ratio", "shear", *_LENS_ANGLES))
    if kind == "sightlines":
        entries.setdefault("centred_on", "random")
    try:
        return Description.model_validate(entries)
    except ValidationError as error:
        first = error.errors()[0]
        raise ValueError(f"`config/{'/'.join(map(str, first['loc']))}`: {first['msg']}.") from None
