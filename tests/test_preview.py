import numpy as np
import pytest
import torch
from PIL import Image

from regbench.cli.main import main
from regbench.config.catalogue import Catalogue
from regbench.config.request import expand
from regbench.preview import GAP, input_methods, preview_rows
from tests.augment.support import pictures


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savez("images.npz", x=pictures(80, 3, 14, 28).numpy(), y=np.arange(80) % 2)
    return ["dataset=npz", "dataset.path=images.npz", "model=linear"]


def test_every_input_method_is_found_and_shows_a_change(run):
    methods = input_methods(Catalogue())
    assert {"crop", "pixmix", "noise", "cutmix", "trades"} <= set(methods)
    assert not {"label_smoothing", "dropout", "distill"} & set(methods)
    runs = expand([*run, f"+reg={','.join(methods)}", "reg.flip.p=1"], multirun=True).runs
    rows = preview_rows({spec.label: spec.config for spec in runs}, 6)
    assert not any(torch.equal(rows[name], rows["original"]) for name in methods)
    assert torch.equal(rows["flip"], rows["original"].flip(-1))
    assert (rows["adversarial"].int() - rows["original"]).abs().max() == 8


def test_the_picture_has_a_row_for_each_value_under_the_originals(run):
    assert main(["preview", *run, "+reg=flip", "reg.flip.p=0,1", "--images", "2", "-o", "new/flips.png"]) == 0
    sheet = np.asarray(Image.open("new/flips.png"))
    original, kept, flipped = sheet[GAP:, -56 - GAP : -GAP].reshape(3, 28 + GAP, 56, 3)
    assert original.std() > 10 and np.array_equal(original, kept) and np.array_equal(original[:, ::-1], flipped)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["dataset=synthetic"], "nothing to draw"),
        (["seed=0,1"], "several values"),
        (["-o", "a.txt"], "must end in .png"),
        (["--images", "0"], "from 2 to 64"),
    ],
)
def test_bad_input_gets_one_message(run, capsys, arguments, message):
    assert main(["preview", *arguments]) == 2
    assert message in capsys.readouterr().err
