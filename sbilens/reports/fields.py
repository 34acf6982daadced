"""The page of observed fields: each one's picture and κ, the error budget, and the controls."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from sbilens.data.posteriors import Posteriors
from sbilens.observations.fields.cutting import Fields
from sbilens.observations.galaxies.observing import Observing
from sbilens.reports.estimates import summarise
from sbilens.reports.opening import opening
from sbilens.reports.page import Block, Plot, Section, Table, Thumbnail, write_page

MOST_PICTURES, MOST_ROWS = 200, 5000
PICTURE_SIDE = 144  # pixels


def write_fields_page(
    path: Path,
    posteriors: Posteriors,
    fields: Fields,
    observing: Observing,
    statements: Sequence[str] = (),
    comparisons: Mapping[str, np.ndarray] | None = None,
) -> None:
    """`statements` follow the result.

    `comparisons` gives, by label, values (2, M) of the controls and of the simulation.
    """
    summary = summarise(posteriors)
    label = (posteriors.config.label or "kappa").replace("kappa", "κ")
    flagged = sum(map(bool, posteriors.flags))
    found = opening(posteriors, "field", label, summary[f"{posteriors.parameters[0]}_median"])
    table = _field_table(posteriors, summary, fields, observing, label)
    sections = [Section("Result", [found, str(observing), *statements])]
    if posteriors.shared_errors and flagged < len(posteriors):
        sections.append(Section("Error budget", _budget(posteriors, summary)))
    if comparisons:
        sections.append(Section("Controls", [_controls_plot(comparisons)]))
    sections.insert(1 if len(fields) <= 10 else len(sections), Section("Fields", [table]))
    if flagged:
        reasons = [row for row in zip(posteriors.names, posteriors.flags, strict=True) if row[1]]
        sections.append(Section("Flags", [Table(["Name", "Reason"], reasons[:MOST_ROWS])]))
    write_page(path, f"{label} of {len(fields):,} field{'s' * (len(fields) > 1)}", sections)


def _field_table(
    posteriors: Posteriors,
    summary: Mapping[str, np.ndarray],
    fields: Fields,
    observing: Observing,
    label: str,
) -> Table:
    def shown(values: np.ndarray, form: str) -> list[str]:
        return [format(value, form) if np.isfinite(value) else "" for value in values[:MOST_ROWS]]

    median, low, high = (
        summary[f"{posteriors.parameters[0]}_{s}"] for s in ("median", "p16", "p84")
    )
    ends = zip(shown(low, "+.3f"), shown(high, "+.3f"), strict=True)
    modelled = np.diff(fields.modelled.offsets)
    pictures = [
        field_thumbnail(fields, row, observing) for row in range(len(fields))[:MOST_PICTURES]
    ]
    columns: dict[str, Sequence[object]] = {
        "Name": posteriors.names[:MOST_ROWS],
        "Field": [*pictures, *[""] * (min(len(fields), MOST_ROWS) - len(pictures))],
        label: shown(median, "+.3f"),
        "68% interval": [start and f"{start} to {stop}" for start, stop in ends],
        "Relative count": shown(posteriors.conditions["relative_count"], ".2f"),
        "Galaxies": shown(np.diff(fields.catalogs.offsets), "d"),
        "Modelled": shown(modelled, "d") if modelled.any() else [],
        "Covered": shown(fields.covered, ".0%"),
        "z lens": shown(fields.z_lens, ".3f"),
        "z source": shown(fields.z_source, ".3f"),
        "Shear": shown(fields.gamma_ext, ".3f"),
        "Flag": [flag and "flagged" for flag in posteriors.flags[:MOST_ROWS]],
    }
    columns = {name: cells for name, cells in columns.items() if any(cells)}
    caption = (
        f"A picture is {2 * observing.aperture:g}″ across, with north up and east left. Larger "
        f"dots are brighter galaxies{', and red ones are in the lens model' * bool(modelled.any())}"
        ". A relative count of 1 is the average sky. Click a heading to sort."
    )
    if len(fields) > MOST_PICTURES:
        caption += f" The first {MOST_PICTURES} fields have pictures."
    if len(fields) > MOST_ROWS:
        caption += f" The first {MOST_ROWS:,} are listed, and the CSV table has them all."
    return Table(list(columns), list(zip(*columns.values(), strict=True)), caption, sortable=True)


def field_thumbnail(fields: Fields, row: int, observing: Observing) -> Thumbnail:
    """The galaxies of one field as dots on its aperture."""
    middle, scale = (PICTURE_SIDE - 1) / 2, (PICTURE_SIDE / 2 - 1) / observing.aperture
    radius = np.hypot(*(np.indices((PICTURE_SIDE,) * 2) - middle)) / scale
    counted = (radius <= observing.aperture) & (radius >= observing.inner_mask)
    pixels = np.where(counted[..., None], (230, 235, 243), 255).astype(np.uint8)
    stamp = np.indices((11, 11)).reshape(2, 1, -1) - 5
    for catalogs, colour in ((fields.catalogs, (28, 35, 48)), (fields.modelled, (200, 40, 40))):
        own = slice(*catalogs.offsets[row : row + 2])
        excess = observing.depth - catalogs.magnitudes[own, observing.bands.index(observing.band)]
        size = np.clip(0.5 * 1.35**excess, 0.5 if catalogs is fields.catalogs else 2, 5)
        centres = np.rint(middle - scale * np.array([catalogs.y[own], catalogs.x[own]])).astype(int)
        dots = (centres[..., None] + stamp)[:, np.hypot(*stamp) <= size[:, None]]
        pixels[*np.clip(dots, 0, PICTURE_SIDE - 1)] = colour
    return Thumbnail(pixels, fields.names[row], PICTURE_SIDE)


def _budget(posteriors: Posteriors, summary: Mapping[str, np.ndarray]) -> list[Block]:
    usable = np.array([not flag for flag in posteriors.flags])
    errors = {name: values[usable, 0] for name, values in posteriors.shared_errors.items()}
    total = summary[f"{posteriors.parameters[0]}_std"][usable]
    own = np.sqrt(np.maximum(total**2 - sum(error**2 for error in errors.values()), 0))
    parts = {"Each field's own scatter": (np.median(own), np.linalg.norm(own) / len(own))}
    for name, error in errors.items():
        parts[f"Shared: {name.replace('_', ' ')}"] = np.median(abs(error)), abs(error.mean())
    parts["All together"] = np.median(total), np.linalg.norm([mean for _, mean in parts.values()])
    header = ["Error on κ (1σ)", "A typical field", f"The mean of {len(own):,} fields"]
    rows = [[name, *(f"{value:.4f}" for value in values)] for name, values in parts.items()]
    width = 3 if len(own) > 1 else 2
    caption = (
        "Shared errors move all fields together, so more lenses do not shrink them. They move a "
        "population's mean further, as the population command reports."
    )
    blocks: list[Block] = [Table(header[:width], [row[:width] for row in rows], caption)]
    if control_area := posteriors.config.control_area:
        shared = {name: error.mean() ** 2 for name, error in errors.items()}
        falling = sum(
            shared[name] for name, own in posteriors.config.errors.items() if own.from_controls
        )
        factors = np.array([1, 4, 16])
        power = posteriors.config.control_error_power
        left = np.sqrt(sum(shared.values()) - falling * (1 - factors ** (-2.0 * power)))
        areas = [
            [f"{k * control_area:.1f}", f"{e:.4f}"] for k, e in zip(factors, left, strict=True)
        ]
        caption = "The first row is what you have. The others are for a wider survey."
        blocks.append(Table(["Controls (deg²)", "Shared error"], areas, caption))
    return blocks


def _controls_plot(comparisons: Mapping[str, np.ndarray]) -> Plot:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6 * len(comparisons), 3.4))
    figure.subplots_adjust(left=0.03, right=0.97, bottom=0.16, top=0.97, wspace=0.08)
    panels = figure.subplots(1, len(comparisons), squeeze=False)[0]
    for axes, (label, (controls, simulated)) in zip(panels, comparisons.items(), strict=True):
        low, high = np.nanquantile(np.append(controls, simulated), [0.002, 0.995])
        bins = np.linspace(low, high, 36)
        for values, name, fill in ((controls, "controls", True), (simulated, "simulation", False)):
            share = np.histogram(values, bins)[0] / len(values)
            style = {"alpha": 0.45} if fill else {"color": "0.15", "linewidth": 1.3}
            axes.stairs(share, bins, fill=fill, label=name, **style)
        axes.set(xlabel=label, yticks=[])
        axes.spines[["left", "top", "right"]].set_visible(False)
    panels[0].legend(frameon=False)
    caption = (
        "Random places in your survey, beside the simulated sky. The controls set κ's zero point, "
        "so an offset between the two is allowed for."
    )
    return Plot("controls", figure, caption)
