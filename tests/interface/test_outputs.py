"""What commands write, and that it never takes the place of what they read."""

import csv
import shutil
import time
from pathlib import Path

import pytest
from typer.testing import CliRunner

import qtrail as qt
from qtrail.cli.main import app
from qtrail.views.terminal import progress

TABLE = Path(__file__).parents[1] / "data" / "maintenance.csv"


def run(command):
    assert CliRunner().invoke(app, command.split(), catch_exceptions=False).exit_code == 0


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Path(shutil.copy(TABLE, "plant.csv"))


@pytest.mark.parametrize(
    "command",
    [
        "solve plant.csv --out plant.csv",
        "train plant.csv --log ./plant.csv",
        "train plant.csv --out plant.csv",
        "train corridor --energy plant.csv --csv plant.csv",
        "compare plant.csv --csv plant.csv",
        "sweep plant.csv --csv plant.csv",
        "sweep study.toml --csv plant.csv",
        "fit other.csv --world plant.csv --out plant.csv",
    ],
)
def test_a_result_never_replaces_an_input(command, table):
    Path("study.toml").write_text('worlds = ["plant.csv"]')
    with pytest.raises(qt.QtrailError, match="It is an input"):
        run(command)
    assert table.read_bytes() == TABLE.read_bytes()


def test_nor_does_it_from_python_and_two_results_never_share_a_file(table):
    with pytest.raises(qt.QtrailError, match="It is an input"):
        qt.train(table, log=table.resolve())
    with pytest.raises(qt.QtrailError, match="a file each"):
        run("train plant.csv --log a.csv --csv a.csv")
    assert qt.world(table).states.size == 4


def test_solve_exports_and_saves_its_policy(table):
    run("solve plant.csv --gamma 0.95 --out policy.csv")
    run("solve plant.csv --gamma 0.95 --out policy.qtrail")
    rows = {
        row["state"]: row
        for row in csv.DictReader(Path("policy.csv").read_text("utf-8-sig").splitlines())
    }
    assert rows["worn"]["action"] == qt.load("policy.qtrail").act("worn") == "service"
    assert float(rows["new"]["value"]) == pytest.approx(1372.7397)


def test_a_label_with_an_escape_stays_text_in_every_view(table):
    label = "\x1b[2J\x9b31m\u202e"
    Path("odd.csv").write_text(
        "state,action,next_state,probability,reward\n"
        f"s{label},a{label},end,1,2\ns{label},b{label},end,1,1\n",
        "utf-8",
    )
    world = qt.world("odd.csv")
    worse = {f"s{label}": f"b{label}"}
    results = [qt.solve(world), qt.evaluate(worse, world), qt.train(world, steps=9)]
    results += [qt.compare(world, ["random", worse], steps=9, seeds=2), qt.solve(world).rule()]
    shown = [str(result) + result._repr_html_() for result in results]
    qt.report(results[1], "odd.html")
    shown.append(Path("odd.html").read_text("utf-8"))
    for command in ("solve odd.csv", "play odd.csv --agent optimal"):
        shown.append(CliRunner().invoke(app, command.split(), color=True).output)
    for text in shown:
        assert r"\x1b[2J" in text
        assert not set(text) & {"\x1b", "\x9b", "\u202e"}


def test_a_setting_given_twice_is_not_dropped():
    with pytest.raises(qt.QtrailError, match="alpha is given twice"):
        run("sweep corridor --set alpha=0.1 --set alpha=0.5")


def test_slow_work_shows_a_sign_of_life_and_quick_work_none(capsys, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(progress, "_PATIENCE_SECONDS", 600)
    with progress.spinner("Solving"):
        pass
    assert capsys.readouterr() == ("", "")
    monkeypatch.setattr(progress, "_PATIENCE_SECONDS", 0)
    with progress.spinner("Solving"):
        assert any("Solving" in capsys.readouterr().err or time.sleep(0.05) for _ in range(600))
    with progress.progress_bar("fit", opening="Reading"):
        assert any("Reading" in capsys.readouterr().err or time.sleep(0.05) for _ in range(600))
