import base64
import re
import shlex
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pytest

from regbench.config.request import expand
from regbench.report.charts import Chart, panels, styled
from regbench.report.commands import train_commands
from regbench.report.page import compose_page
from regbench.report.study import study
from regbench.report.swept import positions

MIXUP = {"mixup": {"alpha": 0.4}}


class Parsed(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


def charts_of(world, **options):
    return {(c.title, c.view): c.figure for c in compose_page(study([world.folder]), **options).parts[0].charts}


def test_the_page_is_self_contained_and_a_users_words_stay_text(world, report, tmp_path):
    name, classes = "<script>$\\x$", ("<img src=x>", "=1+1", "a_b%")
    world.runs(classes=classes)
    world.runs(MIXUP, skill=2, name=name, classes=classes)
    report("--html", tmp_path / "new" / "page.html", "--title", "<b>mine")
    page = Parsed((tmp_path / "new" / "page.html").read_text("utf-8"))
    for words in (f"{name} (mixup)", ", ".join(classes), "<b>mine", "helps", "regbench train -m"):
        assert words in page.text
    assert [tag for tag, _ in page.tags if tag in ("script", "b")] == ["script"]
    addresses = [value for _, attributes in page.tags for key, value in attributes.items() if key in ("src", "href")]
    assert all(address.startswith("data:") for address in addresses)
    pictures = [ElementTree.fromstring(base64.b64decode(a.partition(",")[2])) for a in addresses if "svg" in a[:20]]
    assert len(pictures) >= 4
    assert all(f"{name} (mixup)" in "".join(picture.itertext()) for picture in pictures)


@pytest.mark.parametrize(("file_format", "start"), [("pdf", b"%PDF"), ("svg", b"<?xml")])
def test_figures_are_saved(world, report, tmp_path, file_format, start):
    world.runs()
    report("--figures", tmp_path / "figures", "--figure-format", file_format)
    for name in ("curves-accuracy", "reliability"):
        assert (tmp_path / "figures" / f"{name}.{file_format}").read_bytes().startswith(start)


def test_two_swept_numbers_make_a_heat_map_of_the_means(world, groups):
    lams, ps = (0, 1e-4, 1e-3, 1e-2), (0, 0.5)
    for lam in lams:
        for p in ps:
            failed = (lam, p) == (1e-2, 0.5)
            reg = {"weight_decay": {"lam": lam}, "dropout": {"p": p}}
            world.runs(reg, [0, 1], skill=1 + p - 50 * lam, status="diverged" if failed else "finished")
    dev = {label: group["dev"].get("accuracy", {}).get("mean", np.nan) for label, group in groups().items()}
    expected = np.array([[dev[f"lam={lam} p={p}"] for lam in lams] for p in ps])
    charts = charts_of(world, plots=["accuracy"])
    np.testing.assert_allclose(
        charts["lam × p", "accuracy"].axes[0].collections[0].get_array().filled(np.nan), expected
    )
    along = charts["Along lam", "accuracy"].axes[0]
    assert [tick.get_text() for tick in along.get_xticklabels()] == ["0", "1e-4", "0.001", "0.01"]
    np.testing.assert_allclose(along.lines[0].get_xydata(), [[-5, 100 * expected[0, 0]], [-4, 100 * expected[0, 1]]])


@pytest.mark.parametrize(
    ("key", "values"), [("dataset__train_size", [100, 400]), ("model__widths", [[8, 8], [64, 64]])]
)
def test_one_swept_number_makes_a_line_for_each_stack(world, key, values):
    for skill, value in enumerate(values, 1):
        world.runs(skill=skill, **{key: value})
        world.runs(MIXUP, skill=skill + 1, **{key: value})
    figure = charts_of(world, plots=["weights/sparsity"])[f"Along {key.partition('__')[2]}", "weights/sparsity"]
    assert [text.get_text() for text in figure.legends[0].texts] == ["none", "mixup"]
    assert [line.get_ydata().tolist() for line in figure.axes[0].lines] == [[25, 50], [50, 75]]


def test_the_strengths_of_different_penalties_share_an_axis(world):
    world.run()
    for name in ("l1", "l2"):
        for lam in (0.1, 0.2):
            world.run({name: {"lam": lam}})
    legend = charts_of(world, plots=["loss"])["Along lam", "loss"].legends[0]
    assert [text.get_text() for text in legend.texts] == ["none", "l1", "l2"]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([0, 1e-4, 1e-3, 1e-2], [-5, -4, -3, -2]),
        ([0, 1e-6, 1e-2], [-10, -6, -2]),
        ([10, 100, 1000], [1, 2, 3]),
        ([0, 0.1, 0.25, 0.5], [0, 0.1, 0.25, 0.5]),
        ([0, 1, 2, 3, 4, 5, 6, 7, 8, 9], range(10)),
        ([-1, 1, 100], [-1, 1, 100]),
    ],
)
def test_an_axis_is_logarithmic_where_the_values_are(values, expected):
    assert positions(values) == pytest.approx(list(expected))


def test_a_caller_can_add_a_claim_and_figures(world, tmp_path):
    world.run()
    with styled():
        chart = Chart("The fit", "As it grows.", panels(1, 1, 2)[0])
    compose_page(study([world.folder]), "A title", "A claim.", [chart]).write(tmp_path / "page.html")
    text = Parsed((tmp_path / "page.html").read_text("utf-8")).text
    assert re.search("A title.*A claim.*The fit.*As it grows.*Curves", text, re.DOTALL)


@pytest.mark.parametrize("ragged", [False, True])
def test_the_commands_make_exactly_the_runs(world, ragged):
    for norm in ("batch", "group"):
        world.runs(norm=norm)
        for p in (0.1, 0.5):
            world.runs({"dropout": {"p": p}}, range(3 - (ragged and p == 0.5)), norm=norm)
    found = study([world.folder])
    commands = train_commands(found.groups)
    assert len(commands) == (6 if ragged else 1)
    made = [run for command in commands for run in expand(shlex.split(command)[3:], multirun=True).runs]
    assert sorted(sorted(run.overrides) for run in made) == sorted(
        sorted(r.result["overrides"]) for r in found.attempts
    )
