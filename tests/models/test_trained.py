import numpy as np
import pytest
import torch
from PIL import Image

import regbench
from regbench.errors import BadInput
from tests.data.sources import load
from tests.data.tables import plants
from tests.training.tiny import run_command


def test_a_data_frame_is_prepared_as_its_file_was(tmp_path):
    (frame := plants()).to_csv(path := tmp_path / "plants.csv", index=False)
    run_command(tmp_path / "run", "dataset=csv", f"dataset.path={path}", "dataset.target=kind", "epochs=5")
    model = regbench.load(tmp_path / "run")
    expected = model(load("csv", path=path, target="kind").train.store).softmax(1).detach().numpy()
    assert np.allclose(model.predict_proba(frame[frame.columns[-2::-1]]), expected, atol=1e-6)
    assert model.predict(frame).tolist() == [model.classes[best] for best in expected.argmax(1)]
    with pytest.raises(BadInput, match="soil"):
        model.predict(frame.drop(columns="soil"))


def test_images_may_be_pictures_bytes_or_floats(tiny_teacher):
    model = regbench.load(tiny_teacher).train()
    pixels = np.random.default_rng(0).integers(0, 256, (4, 3, 8, 10), np.uint8)
    pictures = [Image.fromarray(image.transpose(1, 2, 0)) for image in pixels]
    expected = regbench.load(tiny_teacher)(torch.tensor(pixels) / 255).softmax(1).detach().numpy()
    for examples in pictures, pixels, pixels / 255, torch.tensor(pixels):
        assert np.allclose(model.predict_proba(examples), expected, atol=1e-6)
    assert model.predict(pictures[0].resize((50, 40)).convert("RGBA")).shape == (1,) and model.training
    assert model.predict([]).shape == (0,)
    for wrong in "picture.png", pixels[0], pixels.astype(float):
        with pytest.raises(BadInput, match="predict takes"):
            model.predict(wrong)


def test_a_regression_predicts_in_the_targets_units(tmp_path):
    result = run_command(tmp_path, "dataset=curve", "epochs=2")
    model, test = regbench.load(tmp_path), load("curve").test
    errors = model.predict(test.stored()) - test.targets[:, 0].numpy()
    assert np.sqrt(np.mean(errors**2)) == pytest.approx(result["metrics"]["test"]["rmse"], rel=1e-4)
    with pytest.raises(BadInput, match="no probabilities"):
        model.predict_proba(test.stored())
