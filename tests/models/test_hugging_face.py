import json
import shutil

import pytest
import torch
from transformers import BertConfig, BertModel, BertTokenizer

import regbench
from regbench.cli.main import main
from regbench.errors import BadInput
from regbench.models.libraries import HEAD_GAIN
from regbench.models.network import ResidualBranch
from tests.training.tiny import finish, run_command, state_of, trained, weights_of, write_texts

PIECES = "[PAD] [UNK] [CLS] [SEP] [MASK] the plot was cast and film so bad good real ##ly , !"


@pytest.fixture
def encoder(tmp_path):
    """A folder with a tiny BERT, which has dropout."""
    vocabulary = {piece: number for number, piece in enumerate(PIECES.split())}
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
    BertModel(BertConfig(vocab_size=len(vocabulary), **sizes)).save_pretrained(tmp_path / "bert")
    BertTokenizer(vocab=vocabulary).save_pretrained(tmp_path / "bert")
    return tmp_path / "bert"


@pytest.fixture
def overrides(tmp_path, encoder):
    return [*write_texts(tmp_path / "reviews.csv"), "model=hf", f"model.name={encoder}", "epochs=1"]


def test_it_starts_as_the_encoder_with_its_own_tokenizer_and_no_dropout(overrides, encoder):
    state = state_of(*overrides)
    text = state.plan.data.texts.values[int(state.splits["test"].rows[0])].as_py()
    tokens = BertModel.from_pretrained(encoder)(**BertTokenizer.from_pretrained(encoder)(text, return_tensors="pt"))[0]
    outputs = state.model.train()(state.splits["test"].stored())
    torch.testing.assert_close(outputs[0], HEAD_GAIN * state.model.body.model.head(tokens.mean(1))[0])
    assert state.plan.config["optimizer"]["lr"] <= 1e-4
    assert [site.carries for site in state.model.hidden_layers] == ["units"]  # the mask goes around the others
    assert sum(isinstance(module, ResidualBranch) for module in state.model.modules()) == 4


def test_regularizers_act_on_it(overrides):
    stacks = ["none", "dropout", "mixup+fgsm"]
    assert len({weights_of(trained(*overrides, f"+reg={stack}")).sum().item() for stack in stacks}) == len(stacks)


def test_a_saved_model_needs_nothing_else_and_runs_no_code_that_it_names(overrides, encoder, tmp_path):
    run = tmp_path / "run"
    result = run_command(run, *overrides)
    shutil.rmtree(encoder)
    content = torch.load(run / "model.pt")
    settings = content["schema"]["preparation"]["encoder"]
    settings |= {"auto_map": {"AutoModel": "absent.Model"}, "_attn_implementation": "absent"}
    torch.save(content, run / "model.pt")
    assert main(["eval", str(run)]) == 0
    clean = json.loads((run / "eval.json").read_text())["clean"]
    assert clean["loss"] == pytest.approx(result["metrics"]["test"]["loss"], rel=1e-4)
    model = regbench.load(run)
    together = model.predict_proba(["So good!", "The plot and the cast, really bad"])
    assert together[0] == pytest.approx(model.predict_proba("So good!")[0], abs=1e-6)
    assert main(["export", str(run), str(tmp_path / "model.pt2")]) == 0

    settings["model_type"] = "timm_wrapper"
    torch.save(content, run / "model.pt")
    with pytest.raises(BadInput, match="takes a text encoder"):
        regbench.load(run)


def test_a_model_that_cannot_be_fetched_is_named(overrides, encoder):
    (encoder / "model.safetensors").unlink()
    with pytest.raises(BadInput, match=f"model.name={encoder} cannot be fetched"):
        state_of(*overrides)


def test_the_regularizers_of_hidden_layers_and_of_fine_tuning_reach_it(overrides):
    state = state_of(*overrides, "+reg=manifold_mixup+input_dropout+gradient_penalty+dropout+rdrop+l2_sp")
    assert state.model.new_heads == [state.model.body.model.head]
    assert weights_of(finish(state)).isfinite().all()
