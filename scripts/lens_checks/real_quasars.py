"""Real quads and doubles, and the challenge's mocks, against their published models.

PYTHONPATH=scripts python -m lens_checks.real_quasars CACHE
"""

import logging
from typing import Any

import numpy as np
import pandas

from lens_checks.quasars import matched_images, through_h0
from lens_checks.runs import command_line, is_flagged, modelled, table_of
from lens_checks.telescopes import reference
from sbilens.data.posteriors import Posteriors
from sbilens.runtime.files import to_json

HUBBLE_BANDS = ("F814W", "F160W")


def published(name: str) -> pandas.DataFrame:
    return pandas.read_csv(reference(f"lenses/time_delay/{name}.csv"), index_col="name")


def models(found: Posteriors, kind: str, count: int) -> dict[str, Any]:
    """Each band of a lens is modelled alone. It is sound with `count` images and no flag."""
    table, known, places = table_of(found), published(kind), published("positions")
    table["sound"] = ~is_flagged(found) & (table["images"] == count)
    table[["lens", "band"]] = [name.rsplit("_", 1) for name in table.index]
    table, offsets = table[table["lens"].isin(known.index)].copy(), []
    for name, row in table.iterrows():
        own = known.loc[row["lens"]]
        radius = (
            own.get(f"theta_E_{row['band']}") or own[["ref_theta_E", "theta_E"]].dropna().iloc[0]
        )
        table.loc[name, "miss"] = abs(row["theta_E_median"] / radius - 1)
        listed = places[places["file"] == f"quads/{name}.fits"]
        if row["band"] in HUBBLE_BANDS and len(listed) == row["images"] == count:
            offsets.append(matched_images(row, (listed.x + 1j * listed.y).to_numpy())[1])
    sound = table.groupby("lens")["sound"]
    figures = {
        "lenses": len(known),
        "sound_in_a_band": sound.any().sum(),
        "sound_in_every_band": sound.all().sum(),
        "files": len(table),
        "sound_files": table["sound"].sum(),
        "theta_E_error": table["miss"].median(),
        "seconds": table["seconds"].mean(),
        "flags": table["flag"][~table["sound"]].to_dict(),
    }
    if offsets:
        relative = offsets - np.mean(offsets, axis=1, keepdims=True)
        figures["position_error"] = np.median(np.abs(offsets))
        figures["relative_position_error"] = np.median(np.abs(relative))
    return figures


def compared(ours: Any, value: float, error: float) -> dict[str, float]:
    """`ours` is the 16th, 50th and 84th percentiles."""
    low, median, high = ours
    sigma = high - median if value > median else median - low
    return {
        "ours": median,
        "sigma": (high - low) / 2,
        "published": value,
        "published_sigma": error,
        "score": (median - value) / np.hypot(sigma, error),
    }


def distances(found: Posteriors) -> dict[str, Any]:
    """D_Δt before κ, for the lenses that have a true or published one."""
    delays = published("delays").join(published("redshifts")).reset_index()
    table = through_h0(found, delays, keep_flagged=True)[1]
    challenge, real, figures = published("tdlmc_truth"), published("tdcosmo"), {}
    for name, row in table.iterrows():
        if name in challenge.index:
            known = challenge.D_dt[name] * (1 - challenge.kappa_ext[name]), 0.0
        else:
            known = tuple(real.loc[name.rsplit("_", 1)[0], ["ddt_no_kappa", "ddt_no_kappa_err"]])
        if np.isfinite(known[0]):
            ours = row[["ddt_p16", "ddt_median", "ddt_p84"]]
            flag = found.flags[found.names.index(name)]
            figures[name] = compared(ours, *known) | {"flag": flag}
    return figures


def potentials(found: Posteriors, lens: str = "WGD2038-4008") -> dict[str, Any]:
    """The Fermat potential of A less each other image's, in arcsec². No error is published."""
    row = found.names.index(name := f"{lens}_F814W")
    listed, own = published("delays").loc[name], table_of(found).loc[name]
    if own["images"] != len(listed):
        return {}
    order = matched_images(own, (listed.x + 1j * listed.y).to_numpy())[0]
    later = [found.quantities[f"image{k}_fermat"][row] for k in (2, 3, 4)]
    first, *others = np.insert(later, 0, 0, axis=0)[order]
    known = published("tdcosmo").loc[lens]
    return {
        f"A{label}": compared(
            np.percentile(first - draws, [16, 50, 84]), known[f"dphi_A{label}"], 0
        )
        for label, draws in zip(listed["image"].iloc[1:], others, strict=True)
    }


def main() -> None:
    arguments = command_line(__doc__).parse_args()
    logging.disable(logging.WARNING)
    manifest = reference("lenses/time_delay/manifest.csv")
    found = modelled(arguments.model, [], arguments.cache / "time_delay.h5", manifest=manifest)
    figures = {"quads": models(found, "quads", 4), "doubles": models(found, "doubles", 2)}
    print(to_json(figures | {"distances": distances(found), "potentials": potentials(found)}))


if __name__ == "__main__":
    main()
