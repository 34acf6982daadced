"""The files of one `infer`, which are replaced together so that none is left stale."""

import shutil
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

from sbilens.data.kinds import ExtraFile, Inference
from sbilens.data.posteriors import Posteriors
from sbilens.populations.export import check_export_path, write_hierarc
from sbilens.reports import estimates
from sbilens.reports.page import PAGE_MARK, check_page_path
from sbilens.runtime import files, hdf5
from sbilens.runtime.ownership import check_ours, is_ours

FOLDERS = ("_pictures", "_models")
MARK = rf'Software\x00sbilens|"generator": "sbilens|ORIGIN  = .sbilens|{PAGE_MARK}'


class Outputs:
    """`posteriors` is OUT.h5, and the others are named for it."""

    def __init__(self, posteriors: Path) -> None:
        if posteriors.suffix.lower() not in (".h5", ".hdf5"):
            raise ValueError(f"{posteriors}: posteriors are written as HDF5. End the name in .h5.")
        self.posteriors = posteriors
        self.table, self.export, self.page = map(self.beside, (".csv", ".hierarc.json", ".html"))
        self.ecsv = self.beside(".ecsv")

    def beside(self, ending: str) -> Path:
        return self.posteriors.parent / f"{self.posteriors.stem}{ending}"

    def check(self, *, page: bool, units: bool = False) -> None:
        """Refuse, before any work, to replace a file that is not an earlier output."""
        hdf5.check_replaceable(self.posteriors, "posteriors")
        estimates.check_table_path(self.table)
        check_export_path(self.export)
        if page:
            check_page_path(self.page)
        if units:
            check_ours(self.ecsv, estimates.ECSV_MARK, "a table of estimates")

    def write(self, inference: Inference) -> None:
        """Every file is drafted before any earlier one goes."""
        found = inference.posteriors
        summary = estimates.summarise(found)
        with files.explaining_full_disk(self.posteriors), ExitStack() as drafts:

            def draft(path: Path) -> Path:
                return drafts.enter_context(files.atomic_path(path))

            others = self._drafted(inference.files, drafts)
            estimates.write_table(draft(self.table), found, summary)
            if found.config.units:
                estimates.write_ecsv(draft(self.ecsv), found, summary)
            if estimates.is_reweighted(found):
                write_hierarc(draft(self.export), found)
            found.write(draft(self.posteriors))
            self._remove_earlier()
            for path, drafted in others.items():
                path.parent.mkdir(exist_ok=True)
                shutil.move(drafted, path.resolve())

    def _drafted(self, extra: Iterable[ExtraFile], drafts: ExitStack) -> dict[Path, Path]:
        """Where each file is for now. They share one hidden folder, which goes with `drafts`."""
        folder, drafted = files.hidden_sibling(self.posteriors, "others"), {}
        shutil.rmtree(folder, ignore_errors=True)  # left by a run that was killed
        drafts.callback(shutil.rmtree, folder, ignore_errors=True)
        for ending, write in extra:
            check_ours(path := self.beside(ending), MARK, "a result")
            drafted[path] = folder / f"{self.posteriors.stem}{ending}"
            drafted[path].parent.mkdir(parents=True, exist_ok=True)
            write(drafted[path])
        return drafted

    def _remove_earlier(self) -> None:
        self.table.unlink(missing_ok=True)
        self.export.unlink(missing_ok=True)
        if is_ours(self.ecsv, estimates.ECSV_MARK):
            self.ecsv.unlink()
        inside = (path for ending in FOLDERS for path in self.beside(ending).glob("*"))
        for path in (self.page, *inside):
            if is_ours(path, MARK):
                path.unlink()


def check_any_estimate(posteriors: Posteriors) -> None:
    """A run that yields nothing must not replace an earlier one's files."""
    if not posteriors.estimated.any():
        raise ValueError(
            "No observation gave an estimate, so nothing was written. "
            f"{posteriors.names[0]}: {posteriors.flags[0].removesuffix('.')}."
        )
