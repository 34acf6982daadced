"""Every example in the README and in docs/, taken from the pages themselves.

A page's blocks run in order in one folder, at tiny sizes. What cannot run here is parsed and its
settings are validated. A block of any other sort fails, until this file is taught about it.
The tutorials go through the script that illustrates them.
"""

import argparse
import inspect
import re
import runpy
import shlex
import shutil
import sys
import textwrap
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import typer
import yaml
from populations.toys import lens_fields
from validation.time_delays import Mocks

import sbilens
from sbilens import cli
from sbilens.experiments.experiment import Experiment
from sbilens.experiments.loading import load_experiment
from sbilens.images.example import write_example_lenses
from sbilens.images.lenses import kind as lens_kind
from sbilens.simulators.images.config import load_config
from sbilens.simulators.sightlines.settings import SightlineSettings
from sbilens.training.trainer import Trainer

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
TUTORIALS = sorted(ROOT.glob("docs/tutorials/*.md"))

FENCED = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.DOTALL | re.MULTILINE)
MOST_ROWS = 300
QUICK = ["epochs=1", "width=4"]
FULL_SIZE_PAGES = ("results.md",)
OTHER_PROGRAMS = ("pip", "pytest")

FIELDS = {"field.cat": "a.cat", "survey.parquet": "survey.parquet", "lenses.csv": "lenses.csv"}

# The files that each page takes its reader to have, and which of `made_up` stands in for each.
GIVEN = {
    "README.md": FIELDS
    | {"source.yaml": "source.yaml", "survey.yaml": "target.yaml", "cutouts": "cutouts"},
    "calibration.md": dict.fromkeys(["posteriors.h5", "source.h5", "target.h5"], "kappa.h5"),
    "results.md": {"scripts": ROOT / "scripts"},
    "images.md": {"my_lenses.yaml": "source.yaml"},
    "population.md": {
        "posteriors.h5": "kappa.h5",
        "fields.h5": "kappa.h5",
        "lenses.h5": "radii.h5",
    },
    "h0.md": {"models.h5": "quasars.h5", "delays.csv": "delays.csv", "kappa.h5": "fields.h5"},
    "real-data.md": FIELDS
    | {"survey": "wide", "part1.csv": "lenses.csv", "part2.csv": "lenses.csv"},
    "kappa.md": FIELDS | {"mine.yaml": "kappa.yaml"},
    "lens.md": {"slacs": "cutouts", "my-lens.yaml": "recipe.yaml"},
    "lens-outputs.md": {"slacs": "cutouts", "known.csv": "known.csv"},
    "lens-steering.md": {"slacs": "cutouts"},
    "cutouts.md": {"euclid": "cutouts", "slacs": "cutouts", "lenses.csv": "manifest.csv"},
    "settings.md": {"my_source.yaml": "source.yaml", "my_survey.yaml": "target.yaml"},
}


@pytest.fixture
def tiny(monkeypatch):
    """Cap rows, epochs and widths. The sizes that an example asks for are still validated."""

    def wrap(target, changes):
        module, _, name = target.rpartition(".")
        function = getattr(import_module(module), name)
        monkeypatch.setattr(
            target, lambda *args, **given: function(*args, **given | changes(given))
        )

    def few_rows(given):
        return {"n": min(given.get("n") or MOST_ROWS, MOST_ROWS), "workers": 1}

    def quick(given):
        return {"overrides": [*given.get("overrides", ()), *QUICK]}

    # `run` goes first, so that what it imports binds the real functions for later tests.
    wrap("sbilens.run", lambda given: quick(given) | {"workers": 1})
    wrap("sbilens.train", quick)
    wrap("sbilens.images.simulate.simulate_images", few_rows)
    wrap("sbilens.sightlines.simulate.simulate_sightlines", few_rows)
    wrap("sbilens.sightlines.simulate.simulate_test_sets", few_rows)
    write = lens_kind.write_lens_set
    monkeypatch.setattr(
        lens_kind,
        "write_lens_set",
        lambda priors, asked: write(priors, replace(asked, n=min(asked.n, 30))),
    )
    # This also reaches networks that train on examples of their own making.
    fit = Trainer.fit
    monkeypatch.setattr(
        Trainer,
        "fit",
        lambda self, rows, *rest, **given: fit(self, rows[:MOST_ROWS], *rest, **given),
    )


def exact_posteriors(name, mean, std):
    """Of 120 objects, each measured with an error equal to the prior's width."""
    rng = np.random.default_rng(0)
    truth = rng.normal(0, 1, (120, 1))
    samples = rng.normal(rng.normal(truth, 1) / 2, 0.5**0.5, (120, 200))
    return sbilens.Posteriors(
        mean + std * samples,
        parameters=(name,),
        names=("J1206", *map(str, range(119))),
        truth=mean + std * truth,
        prior_samples=rng.normal(mean, std, 2000),
        natural_samples=rng.normal(mean, std / 2, 2000),
    )


@pytest.fixture(scope="module")
def made_up(tmp_path_factory, make_catalog):
    folder = tmp_path_factory.mktemp("made_up")
    for domain in ("source", "target"):
        (folder / f"{domain}.yaml").write_text(sbilens.init(f"des_{domain}"))
    catalog = make_catalog(center=(181.62354, 43.53886))
    catalog["class"] = np.arange(len(catalog)) % 20 - 1
    catalog.write(folder / "a.cat", format="ascii.commented_header")
    catalog.write(folder / "survey.parquet")
    (folder / "lenses.csv").write_text(
        "name,ra,dec,z_lens,z_source\nA,181.62,43.54,0.745,1.789\nB,181.63,43.535,0.5,2\n"
    )
    write_example_lenses(folder / "cutouts", 1, seed=0)
    (folder / "manifest.csv").write_text(f"name,image\nA,{folder}/cutouts/lens1/image.fits\n")
    (folder / "known.csv").write_text("name,z_lens,z_source\nlens1,0.5,2\n")
    (folder / "wide").mkdir()
    make_catalog(center=(181.62354, 43.53886), half_width=2400, depth=23).write(
        folder / "wide/tile.parquet"
    )
    (folder / "kappa.yaml").write_text(sbilens.init("kappa"))
    (folder / "recipe.yaml").write_text("lenses: {views: 100, fits: 40}")
    exact_posteriors("kappa", 0.01, 0.04).write(folder / "kappa.h5")
    exact_posteriors("theta_E", 1.5, 0.3).write(folder / "radii.h5")
    rng = np.random.default_rng(0)
    fields = lens_fields(rng, 4)
    quasars = Mocks().draw(rng, 4, fields.truth[:, 0], (0.5, fields.context["z_source"]))
    replace(fields, names=quasars.models.names).write(folder / "fields.h5")
    quasars.models.write(folder / "quasars.h5")
    quasars.table(folder)
    return folder


def call_cli(arguments):
    typer.main.get_command(cli.app).main(arguments, "sbilens", standalone_mode=False)


def validate_settings(experiment, *_, overrides=(), **__):
    if "DATASET" in (Path(experiment).read_text() if Path(experiment).is_file() else ""):
        load_config(experiment)
        return
    for part in load_experiment(experiment, overrides).parts.values():
        if hasattr(part, "config"):
            part.config("source")
        part.resolved(part.training)


def parse_cli(arguments):
    """Go through the command line, with each command replaced by a check of what it is given."""
    commands = dict.fromkeys(["run", "simulate", "train"], validate_settings)
    commands |= {
        name: mock.Mock() for name in ("infer", "calibrate", "population", "h0", "example")
    }
    with mock.patch.multiple(sbilens, **commands):
        call_cli(arguments)


def parse_script(path, arguments):
    """Run a script only until it has parsed its arguments."""

    class Parsed(Exception):
        pass

    parse = argparse.ArgumentParser.parse_args

    def parse_and_stop(parser):
        parse(parser, arguments)
        raise Parsed

    with (
        mock.patch.object(sys, "path", [str(path.parent), *sys.path]),
        mock.patch.object(argparse.ArgumentParser, "parse_args", parse_and_stop),
        pytest.raises(Parsed),
    ):
        runpy.run_path(str(path), run_name="__main__")


def follow_command(words, *, run):
    match words:
        case ["./with-venv", *command]:
            follow_command(command, run=run)
        case ["sbilens", *arguments]:
            parse_cli(arguments)
            if run and not any("://" in word for word in arguments):  # that needs a cluster
                call_cli(arguments)
        case ["torchrun", *launch]:
            from torch.distributed.run import parse_args

            launched = parse_args(launch)
            assert (launched.module, launched.training_script) == (True, "sbilens")
            parse_cli(launched.training_script_args)
        case ["dask", program, *arguments]:
            import_module(f"distributed.cli.dask_{program}").main.make_context(program, arguments)
        case ["python", script, *arguments]:
            parse_script(ROOT / script, arguments)
        case [program, *arguments]:
            assert program in OTHER_PROGRAMS and "sbilens" not in arguments, f"unchecked: {words}"


def follow_yaml(text):
    """A fragment is validated in the place where its page says that it goes."""
    fragment = yaml.safe_load(text)
    if "center_x" in fragment:
        config = yaml.safe_load(sbilens.init("des_source"))
        config["SPECIES"]["GALAXY_2"]["LIGHT_PROFILE_1"]["PARAMETERS"] |= fragment
        sbilens.simulate(load_experiment("images-des", [f"source={config}"]), "tied.h5")
    elif fragment.keys() & {"lenses", "kappa"} == fragment.keys():
        Experiment.model_validate(fragment)
    else:
        SightlineSettings.model_validate(fragment)


def follow_block(language, text, names, *, run=True):
    if language == "sh":
        for line in text.replace("\\\n", " ").splitlines():
            follow_command(shlex.split(line, comments=True), run=run)
    elif language == "python":
        exec(text, names)
    elif language == "yaml":
        follow_yaml(text)
    else:
        assert language == "text" and "sbilens" not in text, f"unchecked: {text}"


def follow_mention(words):
    """A command within a sentence or a table, which may leave out its files."""
    if words[0].endswith(".py") and (script := ROOT / "scripts/benchmarks" / words[0]).exists():
        parse_script(script, words[1:])
    elif words[0] == "sbilens" and (len(words) < 3 or words[2].isupper()):
        call_cli([*words[1:2], "--help"])
    elif words[0] in ("sbilens", "python", "torchrun") and len(words) > 1:
        lacks_output = words[0] == "sbilens" and words[1] != "init" and "-o" not in words
        follow_command(words + ["-o", "out"] * lacks_output, run=False)


def follow_page(text, *, run=True):
    """Returns the names that the page's Python defines."""
    names = {}
    for language, block in FENCED.findall(text):
        follow_block(language, textwrap.dedent(block), names, run=run)
    follow_prose(text)
    return names


def follow_prose(text):
    prose = FENCED.sub("", text)
    assert not re.search(r"```|~~~|<pre|\n\n(    |\t)", prose), (
        "unchecked: a block without its fence"
    )
    for span in re.findall(r"`([^`]+)`", prose):
        if re.match(r"(sbilens|python|torchrun) |\w+\.py\b", span):
            follow_mention(shlex.split(span))


def short_name(page):
    return str(page.relative_to(ROOT)).removeprefix("docs/")


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES, ids=short_name)
def test_the_examples_of_a_page(page, made_up, tiny, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, source in GIVEN.get(page.name, {}).items():
        (shutil.copytree if (made_up / source).is_dir() else shutil.copy)(made_up / source, name)
    names = follow_page(page.read_text(), run=page.name not in FULL_SIZE_PAGES)
    if page.name == "api.md":
        assert names["draws"].shape == (100, 500, 5)
        assert names["log_density"].isfinite().all()
        radii = names["model"].sample(names["rings"], 10)
        assert radii.min() >= 1 and radii.max() <= 3


@pytest.mark.slow
@pytest.mark.parametrize("page", TUTORIALS, ids=short_name)
def test_a_tutorial_runs_and_gives_all_that_it_shows(page, tiny, tmp_path):
    text, copy = page.read_text(), tmp_path / "tutorials" / page.name
    copy.parent.mkdir()
    copy.write_text(re.sub(r"```text\n.*?```", "```text\n```", text, flags=re.DOTALL))
    script = runpy.run_path(str(ROOT / "scripts/illustrate.py"))
    assert page.stem in script["TUTORIALS"]
    script["illustrate"](page.stem, tmp_path)

    blocks = FENCED.findall(copy.read_text())
    assert all(language in ("sh", "python", "text") and body.strip() for language, body in blocks)
    drawn = {path.name for path in copy.parent.glob("*.png")}
    assert drawn and drawn == {path.name for path in page.parent.glob(f"{page.stem}-*.png")}
    follow_prose(text)
    if page.stem == "kappa":
        found = re.findall(r"H0 = ([\d.]+) ± ([\d.]+)", copy.read_text())
        (ignored, _), (inferred, error) = np.array(found, float)
        assert abs(inferred - 70) < 2 * error and ignored > inferred + 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("```sh\nsbilens run demo -o out epoch=3\n```", "Did you mean epochs"),
        ("```sh\nsbilens calibrate a.h5 -o out --sed 1\n```", "--sed"),
        ("```sh\ntorchrun -m sbilens train demo\n```", "output"),
        ("```sh\nmpirun sbilens run demo -o out\n```", "unchecked"),
        ("```sh\ndask worker --nthreads many\n```", "many"),
        ("```bash\nsbilens run demo -o out\n```", "unchecked"),
        ("```yaml\nlight_cones: {}\n```", "light_cones"),
        ("Run:\n\n    sbilens run demo -o out", "unchecked"),
        ("Try `sbilens run kappa-hsc`.", "kappa-hsc"),
    ],
)
def test_a_wrong_or_unknown_example_fails(text, message):
    with pytest.raises(BaseException, match=message):
        follow_page(text, run=False)


def test_a_script_that_is_mentioned_needs_its_arguments(capsys):
    with pytest.raises(SystemExit):
        follow_page("Try `python scripts/validate_sky.py data`.", run=False)
    assert "arguments are required: -o" in capsys.readouterr().err


def test_the_api_table_has_the_real_signatures():
    listed = re.findall(
        r"^\| `(\w+)\((.*?)\)` \|", (ROOT / "docs/api.md").read_text(), re.MULTILINE
    )
    assert len(listed) >= 8
    for name, text in listed:
        real, shown = (
            list(inspect.signature(getattr(sbilens, name)).parameters),
            re.findall(r"\w+", text),
        )
        assert shown == (real[: len(shown)] if text.endswith("...") else real)


@pytest.mark.parametrize("page", PAGES + TUTORIALS, ids=short_name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings
            ]


@pytest.mark.slow
def test_the_three_scripts_in_turn(tiny, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(cli, "main", lambda program: program(standalone_mode=False))
    for name in ("des_source", "des_target"):
        Path(f"{name}.yaml").write_text(sbilens.init(name))
    for line in [
        "train_npe.py des_source.yaml --target des_target.yaml -o out -n 300 epochs=1 width=4",
        "train_npe.py kappa-lsst -o kappa -n 300 --device cpu epochs=1 width=4",
        "calibration_report.py out/posteriors.h5 -o calibration",
        "infer_population.py kappa/posteriors.h5 population --family gaussian",
    ]:
        monkeypatch.setattr(sys, "argv", line.split())
        runpy.run_path(str(ROOT / "scripts" / sys.argv[0]), run_name="__main__")
    assert sbilens.Posteriors.read("kappa/posteriors.h5").parameters == ("kappa",)
    assert Path("calibration/report.html").exists()
    assert Path("population/report.html").exists()
