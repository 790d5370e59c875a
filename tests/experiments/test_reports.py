import base64
import csv
import html
import io
import json
import os
import re
import shlex
import shutil
from pathlib import Path

import matplotlib.pyplot as plt
import pytest
from typer.testing import CliRunner

import qtrail as qt
from qtrail.cli.main import app

EXAMPLE = Path(__file__).parents[2] / "examples" / "alpha-study.toml"


def run(*arguments):
    result = CliRunner().invoke(app, [str(each) for each in arguments], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def text_of(page):
    return html.unescape(re.sub(r"<[^>]*>", "", page))


def linked_table(page, name):
    data = re.search(rf'download="{name}.csv" href="data:text/csv;base64,([^"]*)"', page)[1]
    return list(csv.DictReader(io.StringIO(base64.b64decode(data).decode("utf-8-sig"))))


def test_a_sweeps_page_holds_its_figures_and_a_command_that_repeats_them(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    flags = "--set alpha=0.1,0.5 --set epsilon=0.1,1 --steps 2e3 --seeds 5 --option 'map=SF/FG'"
    files = "--report a.html --figures svg --csv a.csv --json"
    summary = json.loads(run("sweep", "frozen-lake", *shlex.split(f"{flags} {files}")))
    page = Path("a.html").read_text("utf-8")
    assert not re.search(r'<script|(src|href)="(?!data:|#)', page)
    scores = [each["score"] for each in summary["trials"]]
    assert [float(row["score"]) for row in linked_table(page, "settings")] == scores
    with Path("a.csv").open() as stream:
        assert list(csv.DictReader(stream)) == linked_table(page, "settings")
    names = {path.name for path in Path("a-files").iterdir()}
    assert page.count("<svg") == sum(name.endswith(".svg") for name in names) == 7
    assert {"sensitivity-q-learning-alpha.svg", "frozen-lake-map.svg", "winners.csv"} <= names

    command = shlex.split(text_of(re.search(r'<pre class="command">(.*?)</pre>', page)[1]))
    assert command[:3] == ["qtrail", "sweep", "frozen-lake"]
    for flag in ("--report", "--figures"):  # Drawing it all again would add nothing.
        del command[command.index(flag) : command.index(flag) + 2]
    assert json.loads(run(*command[1:]))["trials"] == summary["trials"]


@pytest.mark.parametrize("command", ["train", "compare --agents q-learning,sarsa --no-ablations"])
def test_train_and_compare_write_a_page_and_a_table(command, tmp_path):
    words = [*command.split(), "frozen-lake", "--episodes", "300", "--seeds", "2", "--json"]
    summary = json.loads(run(*words, "--report", tmp_path / "a.html", "--csv", tmp_path / "a.csv"))
    with (tmp_path / "a.csv").open() as stream:
        values = [float(row["value"]) for row in csv.DictReader(stream)]
    assert values == summary.get("values", [each["value"] for each in summary.get("agents", ())])
    page = (tmp_path / "a.html").read_text("utf-8")
    assert set(words) <= set(text_of(page[page.index("Repeat it") :]).split())
    assert "Q-table" in page


def test_users_labels_stay_text(tmp_path):
    label = "=<img src=x>$a$"
    (tmp_path / "table.csv").write_text(
        f"state,action,next_state,probability,reward\n{label},</td>{{{{7*7}}}},end,1,2\n"
    )
    qt.report(qt.solve(tmp_path / "table.csv"), tmp_path / "a.html", command="<b>", figures="pdf")
    page = (tmp_path / "a.html").read_text("utf-8")
    assert "<img" not in page
    assert "<b>" not in page
    assert text_of(page).count(label) >= 3  # In the Q-table and on two charts.
    assert linked_table(page, "policy q-table") == [
        {"state": f"'{label}", "q </td>{{7*7}}": "2.0", "best": "</td>{{7*7}}"}
    ]
    assert (tmp_path / "a-files" / "policy-map.pdf").read_bytes().startswith(b"%PDF")


@pytest.mark.filterwarnings("ignore::qtrail.QtrailWarning")
def test_runs_that_learned_nothing_and_policies_from_logs_have_pages(tmp_path):
    runs = qt.train("cliff", steps=3, seeds=2)  # No episode has ended, and no policy ever does.
    log = qt.fit(Path(__file__).parents[1] / "data" / "deliveries-log.csv", gamma=0.9)
    for result, expected in ((runs, "-∞"), (log, "side streets")):
        qt.report(result, tmp_path / "a.html")
        assert expected in text_of((tmp_path / "a.html").read_text("utf-8"))


def test_a_bad_destination_is_refused(tmp_path):
    best = qt.solve("corridor")
    for path, more, message in (
        ("a.txt", {}, "must end in"),
        ("none/a.html", {}, "does not exist"),
        ("a.html", {"figures": "jpg"}, "figure format"),
    ):
        with pytest.raises(qt.QtrailError, match=message):
            qt.report(best, tmp_path / path, **more)
    with pytest.raises(qt.QtrailError, match="not int"):
        qt.report(3, tmp_path / "a.html")
    with pytest.raises(qt.QtrailError, match="Give --report too"):
        run("sweep", "corridor", "--figures", "pdf")
    assert not list(tmp_path.iterdir())


def test_a_study_file_finds_its_worlds_beside_it_and_flags_override_it(tmp_path):
    (tmp_path / "lake.txt").write_text("SF\nHG\n")
    study = tmp_path / "study.toml"
    study.write_text(
        'worlds = ["lake.txt", { world = "cliff", steps = 70 }]\nsteps = 50\nseeds = 2\n'
        '[agents.keen]\nagent = "q-learning"\ninitial_q = 1\nalpha = [0.1, 1]\n'
        "[[agents.q-learning]]\nepsilon = 0.2\n[[agents.q-learning]]\ninitial_q = 2\n",
        encoding="utf-16",
    )
    summary = qt.sweep(study).summary()
    assert [(x["world"], x["steps"]) for x in summary["worlds"]] == [
        ("lake.txt", 50),
        ("cliff", 70),
    ]
    tried = {(x["agent"], *sorted(x["settings"].values(), key=str)) for x in summary["trials"]}
    assert {each[0] for each in tried} == {"keen", "q-learning"}
    assert len(tried) == 4
    changed = json.loads(run("sweep", study, "--steps", 20, "--seeds", 3, "--json"))
    assert ([x["steps"] for x in changed["worlds"]], changed["runs"]) == ([20, 20], 36)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('worlds = ["cliff"]\nstep = 5', "Did you mean 'steps'"),
        ('worlds = ["cliff"]\nepisodes = 5', "budget is in steps"),
        ('[[worlds]]\nworld = "cliff"\nslippery = true', "key of a world"),
        ('[[worlds]]\nlabel = "cliff"', "Each world needs"),
        ('agents = ["sarsa"]', "needs worlds"),
        ('worlds = ["cliff"]\n[agents]\nsarsa = 3', "are a mapping"),
        ('worlds = ["cliff"', "not valid TOML"),
    ],
)
def test_a_mistake_in_a_study_file_is_named(tmp_path, text, message):
    (tmp_path / "study.toml").write_text(text)
    with pytest.raises(qt.QtrailError, match=f"study.toml: .*{message}"):
        qt.sweep(tmp_path / "study.toml")


def test_pages_fit_a_phone_and_can_be_read_in_the_dark(tmp_path):
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium")):
        assert not os.environ.get("QTRAIL_REQUIRE_ALL"), "Chromium is missing."
        pytest.skip("Chromium is missing.")
    study = qt.sweep(EXAMPLE, steps=500, trials=2, seeds=2, final_seeds=3)
    assert study.plot("profiles").get_xlabel() == "Normalised score"
    plt.close("all")
    qt.report(study, tmp_path / "study.html")
    qt.report(qt.compare("frozen-lake", "q-learning,sarsa", seeds=3), tmp_path / "compare.html")
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-gpu"]
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=chromium, args=quiet)
        page = browser.new_page(viewport={"width": 360, "height": 700}, color_scheme="dark")
        for name in ("study.html", "compare.html"):
            page.goto((tmp_path / name).as_uri())
            page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
            assert page.evaluate("document.documentElement.scrollWidth") == 360
            label = page.locator("figure text").first
            assert label.evaluate("each => getComputedStyle(each).fill") == "rgb(228, 233, 237)"
            assert label.bounding_box()["height"] >= 10


def test_a_large_worlds_page_stays_small_and_its_figures_have_no_type_3_fonts(tmp_path):
    qt.report(qt.solve(qt.world("frozen-lake", size=120)), tmp_path / "a.html", figures="pdf")
    assert (tmp_path / "a.html").stat().st_size < 1e6
    figure = (tmp_path / "a-files" / "policy-map.pdf").read_bytes()
    assert (b"/FontFile2" in figure, b"/Type3" in figure) == (True, False)


def test_a_fit_in_a_world_shows_its_advice_and_chance_only_where_it_has_none(tmp_path):
    log = [{"state": 0, "action": 2, "reward": 0, "next_state": 1}]
    policy = qt.fit(log, world="frozen-lake")
    qt.report(policy, tmp_path / "a.html", figures="svg")
    assert (tmp_path / "a-files" / "policy-q-table.csv").read_text().split()[-1].endswith(",right")
    assert "Estimated value0" in text_of((tmp_path / "a.html").read_text("utf-8"))
    assert [len(arrows.U) for arrows in policy.plot_policy().collections[2:]] == [1]
    plt.close("all")


def test_a_report_can_go_into_the_studys_new_folder(tmp_path):
    out = tmp_path / "results"
    run("sweep", "corridor", "--steps", 100, "--out", out, "--csv", out / "winners.csv")
    assert {"winners.csv", "runs.parquet"} <= {path.name for path in out.iterdir()}


def test_an_undefined_figure_is_an_empty_cell(tmp_path):
    qt.report(qt.train("cliff", steps=5, threads=1), tmp_path / "a.csv")
    (row,) = csv.DictReader((tmp_path / "a.csv").read_text().splitlines())
    assert (row["steps"], row["mean_return"]) == ("5", "")
