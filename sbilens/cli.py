"""The command line. Each command calls the Python function of its name."""

import functools
import inspect
import logging
import signal
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer import Argument, Option

import sbilens
from sbilens.observations.options import ReadOptions
from sbilens.runtime.memory import collect_garbage_rarely

app = typer.Typer(
    help="Calibrated simulation-based inference for gravitational lensing.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Experiment = Annotated[
    str, Argument(help="A YAML file, or demo or another built-in name, such as images-des.")
]
Overrides = Annotated[
    list[str] | None, Argument(metavar="[KEY=VALUE]...", help="Settings to change.")
]
OutputFile = Annotated[Path, Option("--output", "-o", help="The HDF5 file to write.")]
OutputFolder = Annotated[Path, Option("--output", "-o", help="The folder to write.")]
Workers = Annotated[
    str | None,
    Option(help="A number of processes, by default one per core, or a Dask scheduler's address."),
]
Device = Annotated[
    str | None, Option(help="cpu, cuda or cuda:N, to train on; by default a GPU if there is one.")
]
Seed = Annotated[int, Option(min=0, max=2**63 - 1)]
Range = Annotated[tuple[float, float] | None, Option(help="The limits of its hyperprior.")]


@app.callback(invoke_without_command=True)
def _version(
    version: Annotated[bool, Option("--version", help="Print the version and exit.")] = False,
) -> None:
    if version:
        print(f"sbilens {sbilens.__version__}")
        raise typer.Exit


def parsed_workers(text: str | None) -> int | str | None:
    return int(text) if text is not None and text.lstrip("-").isdecimal() else text


def _read_options(
    *,
    center: Annotated[
        str | None, Option(help='Catalogs: the field\'s "RA DEC", in degrees or sexagesimal.')
    ] = None,
    z_lens: Annotated[float | None, Option(help="Catalogs: the lens's redshift.")] = None,
    z_source: Annotated[float | None, Option(help="Catalogs: the source's redshift.")] = None,
    pointings: Annotated[
        Path | None, Option(help="Catalogs: a table of name, ra, dec, z_lens and z_source.")
    ] = None,
    centred_on: Annotated[
        Literal["lens", "random"] | None,
        Option(help="Catalogs: by default lens where z_lens is known, and else random."),
    ] = None,
    controls: Annotated[
        Path | None,
        Option(help="Catalogs: a table of ra and dec, at random in the survey; or saved controls."),
    ] = None,
    save_controls: Annotated[
        Path | None, Option(help="Catalogs: an HDF5 file to save the controls in, for --controls.")
    ] = None,
    footprint: Annotated[
        Path | None, Option(help="Catalogs: a HEALPix or HealSparse mask, a MOC, or randoms.")
    ] = None,
    modelled: Annotated[
        str | None, Option(help='Catalogs: the galaxies in the lens model, as "COLUMN==1".')
    ] = None,
    depth: Annotated[
        float | None, Option(help="Catalogs: the AB magnitude to which they are complete.")
    ] = None,
    aperture: Annotated[float | None, Option(help="Catalogs: a field's radius in arcsec.")] = None,
    columns: Annotated[
        list[str] | None, Option("--column", help="Catalogs: a column's name, as ra=ALPHA.")
    ] = None,
    drop: Annotated[
        list[str] | None, Option(help='Catalogs: rows to leave out, as "class<0".')
    ] = None,
    manifest: Annotated[
        Path | None, Option(help="Images: a table of name, image, noise, psf, mask and band.")
    ] = None,
    pixel_scale: Annotated[float | None, Option(help="Images: arcsec per pixel.")] = None,
    zero_point: Annotated[
        float | None, Option(help="The AB magnitude of a pixel value, or a catalog's flux, of 1.")
    ] = None,
    orientation: Annotated[
        float | None, Option(help="Images: degrees east of north of the +y axis.")
    ] = None,
    bands: Annotated[
        str | None,
        Option(help="As g,r,i: the bands of an image's planes, or those to use of a catalog."),
    ] = None,
    mask: Annotated[
        str | None, Option(help="Images: nonzero mask pixels are bad or good; or ignore.")
    ] = None,
    fit: Annotated[bool, Option(help="Images: refine each lens by a fit to its pixels.")] = True,
    lenses: Annotated[
        Path | None,
        Option(help="Images: a table of name, z_lens, z_source and any priors."),
    ] = None,
    fix: Annotated[
        list[str] | None, Option(help="Images: a parameter to hold, as slope=2 or shear=0.")
    ] = None,
) -> ReadOptions:
    fields = dict(locals())
    pairs = [text.partition("=") for text in columns or ()]
    if not all(name and column for name, _, column in pairs):
        raise ValueError("--column: write each as name=column, such as ra=ALPHA_J2000.")
    fields.update(columns={name: column for name, _, column in pairs}, drop=tuple(drop or ()))
    fields.update(fix=_fixed_values(fix or []))
    return ReadOptions(**fields)


def _fixed_values(texts: list[str]) -> dict[str, float]:
    try:
        values = {name.strip(): float(value) for name, value in (t.split("=") for t in texts)}
    except ValueError:
        raise ValueError("--fix: write each as name=number, such as slope=2.") from None
    if len(values) < len(texts):
        raise ValueError("--fix: names one parameter twice.")
    return values


def _reads_real_data(command: Callable[..., None]) -> Callable[..., None]:
    """Show a command's `options` on the command line as the parameters of `_read_options`."""
    own = [p for p in inspect.signature(command).parameters.values() if p.name != "options"]
    added = inspect.signature(_read_options).parameters

    @functools.wraps(command)
    def wrapped(**given: Any) -> None:
        options = _read_options(**{name: given.pop(name) for name in added})
        command(**given, options=options)

    wrapped.__signature__ = inspect.Signature([*own, *added.values()])  # type: ignore[attr-defined]
    return wrapped


@app.command()
@_reads_real_data
def run(
    experiment: Experiment,
    output: OutputFolder,
    overrides: Overrides = None,
    workers: Workers = None,
    device: Device = None,
    options: ReadOptions | None = None,
) -> None:
    """Simulate, train, calibrate and report, skipping the stages already done."""
    sbilens.run(
        experiment,
        output,
        overrides=overrides or (),
        workers=parsed_workers(workers),
        options=options,
        device=device,
    )


@app.command()
@_reads_real_data
def simulate(
    config: Annotated[str, Argument(help="An experiment, or a deeplenstronomy YAML.")],
    output: OutputFile,
    overrides: Overrides = None,
    n: Annotated[int | None, Option("-n", help="The number of rows.")] = None,
    seed: Annotated[int | None, Option(min=0, max=2**63 - 1)] = None,
    workers: Workers = None,
    domain: Literal["source", "target"] = "source",
    test: Annotated[
        bool, Option("--test", help="Draw a test set, on other lenses or sky.")
    ] = False,
    options: ReadOptions | None = None,
) -> None:
    """Write a labelled set of lens images or sightlines."""
    sbilens.simulate(
        config,
        output,
        n=n,
        seed=seed,
        workers=parsed_workers(workers),
        domain=domain,
        test=test,
        options=options,
        overrides=overrides or (),
    )


@app.command()
@_reads_real_data
def train(
    experiment: Annotated[
        str, Argument(help="A YAML file, or arrays or another built-in name, such as images-des.")
    ],
    output: OutputFolder,
    overrides: Overrides = None,
    source: Annotated[
        Path | None, Option(help="Labelled simulations; lens and kappa can make their own.")
    ] = None,
    target: Annotated[Path | None, Option(help="Unlabelled data to adapt to.")] = None,
    labelled: Annotated[
        Path | None, Option(help="A few rows of the target with their true parameters.")
    ] = None,
    galaxies: Annotated[
        list[Path] | None,
        Option(help="Images: cutouts of the survey's ordinary galaxies, to lay arcs on."),
    ] = None,
    start: Annotated[Path | None, Option(help="A model to train further.")] = None,
    workers: Workers = None,
    device: Device = None,
    options: ReadOptions | None = None,
) -> None:
    """Train a model, adapting it to a target survey if one is given."""
    sbilens.train(
        experiment,
        source=source,
        target=target,
        labelled=labelled,
        galaxies=galaxies or (),
        start=start,
        output=output,
        overrides=overrides or (),
        options=options,
        device=device,
        workers=parsed_workers(workers),
    )


@app.command()
@_reads_real_data
def infer(
    model: Annotated[str, Argument(help="A model's folder, or the built-in lens or kappa.")],
    output: OutputFile,
    inputs: Annotated[list[Path] | None, Argument(help="Data sets, images or catalogs.")] = None,
    draws: Annotated[int, Option(help="Per observation.")] = 1000,
    seed: Seed = 0,
    workers: Workers = None,
    pictures: Annotated[
        bool | None, Option(help="One per real object; by default for up to 100.")
    ] = None,
    options: ReadOptions | None = None,
) -> None:
    """Write posteriors, and a CSV table of estimates beside them."""
    sbilens.infer(
        model,
        inputs or [],
        output,
        draws=draws,
        seed=seed,
        workers=parsed_workers(workers),
        options=options,
        pictures=pictures,
    )


@app.command()
def calibrate(
    posteriors: Annotated[
        list[Path], Argument(help="HDF5, .npz or ArviZ netCDF; several are compared.")
    ],
    output: OutputFolder,
    seed: Seed = 0,
) -> None:
    """Test posteriors against their truths, and give a verdict."""
    sbilens.calibrate(posteriors, output, seed=seed)


@app.command()
def population(
    posteriors: Annotated[Path, Argument(help="An HDF5, .npz or ArviZ netCDF file.")],
    output: OutputFolder,
    parameter: Annotated[
        list[str] | None, Option(help="Needed where there are several. Repeat it to fit more.")
    ] = None,
    trend: Annotated[
        str | None, Option(help="A context or column, such as z_lens, that the means change with.")
    ] = None,
    selection: Annotated[
        Path | None, Option(help="A table of simulated objects: their parameters, and `found`.")
    ] = None,
    found_elsewhere: Annotated[
        bool, Option("--found-elsewhere", help="The objects were found in other data than these.")
    ] = False,
    alone: Annotated[
        bool, Option("--alone", help="Leave degenerate parameters to their training prior.")
    ] = False,
    period: Annotated[float | None, Option(help="Of a circular parameter, or 0 for none.")] = None,
    family: Annotated[
        Literal["natural", "gaussian", "gev"] | None,
        Option(help="By default the sky's natural shape for the κ of lenses, and else a Gaussian."),
    ] = None,
    mu_range: Range = None,
    sigma_range: Range = None,
    xi_range: Range = None,
    sigma_prior: Literal["uniform", "log_uniform"] | None = None,
    drop_flagged: Annotated[bool, Option("--drop-flagged", help="Leave out outliers too.")] = False,
) -> None:
    """Infer the means, scatters and correlations of parameters over all observations."""
    sbilens.population(**locals())


@app.command()
def h0(
    models: Annotated[Path, Argument(help="The HDF5 file of infer lens.")],
    output: OutputFolder,
    delays: Annotated[
        Path, Option(help="A table of name, image, x and y or ra and dec, delay and delay_err.")
    ],
    kappa: Annotated[Path | None, Option(help="The HDF5 file of infer kappa.")] = None,
    omega_m: Annotated[float, Option(help="The matter density of flat ΛCDM.")] = 0.3,
    mass_sheet: Annotated[
        tuple[float, float] | None,
        Option(help="The internal mass sheet λ and its fractional error; by default 1 0.08."),
    ] = None,
    mean_slope: Annotated[
        tuple[float, float] | None,
        Option(help="What is known of the lenses' mean slope, and its error."),
    ] = None,
    keep_flagged: Annotated[
        bool, Option("--keep-flagged", help="Use the models that are flagged too.")
    ] = False,
    blind: Annotated[
        bool, Option("--blind", help="Hide H0 and distances behind an offset kept in the folder.")
    ] = False,
) -> None:
    """Infer H0 from lens models, time delays and κ."""
    sbilens.h0(**locals())


@app.command()
def example(output: OutputFolder) -> None:
    """Simulate a few lenses and fields, and give them to the built-in models."""
    sbilens.example(output)


@app.command()
def init(
    experiment: Annotated[
        str, Argument(help="demo, images-des, kappa-lsst or another built-in name.")
    ],
) -> None:
    """Print a built-in experiment's commented YAML, to edit."""
    sys.stdout.write(sbilens.init(experiment))


class _Messages(logging.Handler):
    """Writes to whatever standard error is now, which a progress bar replaces while it shows."""

    def emit(self, record: logging.LogRecord) -> None:
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        print(prefix + record.getMessage(), file=sys.stderr)


def _repeat_lost_interrupt(unraisable: "sys.UnraisableHookArgs") -> None:
    """Python ignores a Ctrl-C that lands in a finaliser, as one often does while h5py writes."""
    if unraisable.exc_type is KeyboardInterrupt:
        threading.Timer(0.05, signal.raise_signal, [signal.SIGINT]).start()
    else:
        sys.__unraisablehook__(unraisable)


def main(program: typer.Typer = app) -> None:
    collect_garbage_rarely()
    sys.unraisablehook = _repeat_lost_interrupt
    log = logging.getLogger("sbilens")
    log.handlers, log.propagate = [_Messages()], False
    log.setLevel(logging.INFO)
    try:
        program(prog_name="sbilens" if program is app else None)
    except (ValueError, OSError) as error:
        bare = isinstance(error, OSError) and not error.filename and error.strerror
        print(f"Error: {bare or error}", file=sys.stderr)  # without "[Errno 28]"
        sys.exit(2)
