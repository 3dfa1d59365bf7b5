import json

import numpy as np
import pandas as pd
import pytest
import torch
import torch.nn.functional as F
from torch import nn

import regbench
from regbench.cli.main import main
from regbench.errors import BadInput
from regbench.models.tokens import MaskedNorm
from regbench.training.loop import train_epoch
from tests.training.tiny import run_command, state_of, trained, write_signals, write_texts, write_tokens

NORMS = ["none", "batch", "layer", "instance", "group"]


class Recurrent(nn.Module):
    def __init__(self, vocab_size, num_classes):
        super().__init__()
        self.words, self.gru = nn.Embedding(vocab_size, 8), nn.GRU(8, 8, batch_first=True)
        self.head = nn.Linear(8, num_classes)

    def forward(self, ids):
        packed = nn.utils.rnn.pack_padded_sequence(self.words(ids), (ids > 0).sum(1), True, enforce_sorted=False)
        return self.head(self.gru(packed)[1][0])


class Counting(nn.Linear):
    def __init__(self, vocab_size, num_classes):
        super().__init__(vocab_size, num_classes)

    def forward(self, ids):
        return super().forward(F.one_hot(ids, self.in_features).sum(1).float())


@pytest.fixture(scope="module")
def tokens(tmp_path_factory):
    return write_tokens(tmp_path_factory.mktemp("tokens") / "data.npz")


@pytest.fixture(scope="module")
def signals(tmp_path_factory):
    return write_signals(tmp_path_factory.mktemp("signals") / "data.npz", train=48)


@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize("model", ["text_cnn", "transformer"])
def test_a_padded_batch_gives_each_example_what_it_gets_alone(tokens, model, norm):
    state = trained(*tokens, f"model={model}", f"norm={norm}")
    network, ids = state.model.eval(), state.splits["test"].stored()
    together = network(ids)
    assert together.std(0).min() > 1e-4
    torch.testing.assert_close(network(network.embed(ids)), together)
    for row, expected in zip(ids, together, strict=True):
        alone = row[row > 0][None]
        torch.testing.assert_close(network(alone)[0], expected, atol=1e-4, rtol=0)
        torch.testing.assert_close(network(F.pad(alone, (3, 0)))[0], expected, atol=1e-4, rtol=0)


def test_masked_norms_are_torchs_on_the_real_tokens():
    x, present = torch.randn(2, 5, 4), (torch.arange(5) < torch.tensor([[5], [3]])).unsqueeze(2)
    group, ours, theirs = nn.GroupNorm(2, 4), nn.BatchNorm1d(4), nn.BatchNorm1d(4)
    torch.testing.assert_close(MaskedNorm(group)(x, present.float())[1, :3], group(x[1:, :3].mT)[0].T)
    real = present.squeeze(2)
    torch.testing.assert_close(MaskedNorm(ours)(x, present.float())[real], theirs(x[real]))
    torch.testing.assert_close((ours.running_mean, ours.running_var), (theirs.running_mean, theirs.running_var))


def test_text_cnn_is_the_stated_network(tokens):
    state = state_of(*tokens, "model=text_cnn", "norm=none")
    body, ids = state.model.body, torch.randint(1, 30, (4, 9))
    maps = [
        F.conv1d(body.embedding(ids).mT, conv.weight.view(64, k, 64).mT, conv.bias, padding=k // 2)[..., :9]
        for conv, k in zip(body.convs, (3, 4, 5), strict=True)
    ]
    torch.testing.assert_close(state.model(ids), body.head(torch.cat(maps, 1).relu().amax(2)))


@pytest.mark.parametrize("norm", NORMS)
def test_fcn_learns_signals_with_every_norm(signals, norm):
    state = trained(*signals, f"norm={norm}", "epochs=10")
    assert state.plan.config["model"]["choice"] == "fcn"
    assert state.history[-1]["accuracy/test"] >= 0.75


@pytest.mark.parametrize("model", ["text_cnn", "transformer"])
def test_an_epoch_reads_no_value_from_the_device(tokens, model, on_meta):
    state = state_of(*tokens, f"model={model}", "norm=batch", "+reg=mixup+noise+fgsm", "epochs=1")
    assert train_epoch(state, lambda batch: None).is_meta


def test_a_model_of_the_users_takes_ids_and_is_regularized_at_its_embeddings(tokens):
    plain, mixed = (
        trained(*tokens, "model=custom", f"model._target_={__name__}.Recurrent", f"+reg={reg}")
        for reg in ("none", "mixup+fgsm")
    )
    assert not torch.equal(plain.model.table.weight, mixed.model.table.weight)
    with pytest.raises(BadInput, match="mixup cannot act here: it acts on embeddings"):
        state_of(*tokens, "model=custom", f"model._target_={__name__}.Counting", "+reg=mixup")


def test_a_model_for_another_kind_is_refused(tokens, signals):
    with pytest.raises(BadInput, match=r"has tokens\. Use model=text_cnn"):
        state_of(*tokens, "model=fcn")
    with pytest.raises(BadInput, match=r"has signals\. Use model=fcn"):
        state_of(*signals, "model=resnet18")


@pytest.mark.parametrize("write", [write_texts, write_tokens, write_signals])
def test_a_run_is_scored_again_attacked_used_and_exported(tmp_path, write):
    data, run = tmp_path / ("data.csv" if write is write_texts else "data.npz"), tmp_path / "run"
    overrides = write(data)
    result = run_command(run, *overrides)
    assert main(["eval", str(run), "--attack", "pgd"]) == 0
    found = json.loads((run / "eval.json").read_text())
    assert found["clean"]["loss"] == pytest.approx(result["metrics"]["test"]["loss"], rel=1e-4)
    assert found["attacks"][0]["accuracy"] <= found["clean"]["accuracy"]

    assert main(["predict", str(run), str(data), "-o", str(tmp_path / "predicted.csv")]) == 0
    new = pd.read_csv(data).review if write is write_texts else np.load(data)["x_test"]
    model = regbench.load(run)
    np.testing.assert_allclose(pd.read_csv(tmp_path / "predicted.csv").iloc[:, 2:], model.predict_proba(new), atol=1e-5)

    assert main(["export", str(run), str(tmp_path / "model.pt2")]) == 0
    inputs = state_of(*overrides).splits["test"].stored()
    inputs = inputs if inputs.is_floating_point() else inputs.long()
    length = json.loads((tmp_path / "model.pt2.json").read_text())["inputs"]["shape"][-1]
    assert length == (256 if write is write_texts else inputs.shape[-1])
    padded = torch.nn.functional.pad(inputs, (0, length - inputs.shape[-1]))
    torch.testing.assert_close(torch.export.load(tmp_path / "model.pt2").module()(padded), model(inputs))


def test_texts_from_python_are_learned_and_predicted(tmp_path):
    write_texts(tmp_path / "reviews.csv", rows=100)
    frame = pd.read_csv(tmp_path / "reviews.csv")
    model = regbench.train(dataset=(list(frame.review), frame.mood), folder=tmp_path / "run", epochs=5).model
    assert model.predict(["The film was good, really!", "So and so " * 9 + "bad, really!"]).tolist() == ["good", "bad"]
    assert model.predict("The cast was BAD, really!").tolist() == ["bad"]
