import pytest
from hypothesis import given
from hypothesis import strategies as st

from regbench.config.compose import Composer
from regbench.config.keys import flatten
from regbench.config.overrides import format_override
from regbench.config.request import expand
from regbench.errors import BadInput
from tests.training.tiny import COMPOSER, config_of

FILES = [(group, name) for group, entries in COMPOSER.catalogue.groups.items() for name in entries]


def sweep(line):
    return expand(line.split(), multirun=True, composer=COMPOSER).runs


@pytest.mark.parametrize(("group", "name"), FILES)
def test_every_file_composes_and_describes_itself(group, name):
    entry = COMPOSER.catalogue.entry(group, name)
    assert entry.description
    if "/" in group or group == "hydra":
        return
    config = expand([f"+{group}={name}"], composer=COMPOSER).runs[0].config
    if group != "experiment":
        node = config["reg"][name] if group == "reg" else config[group]
        assert entry.keys.keys() == node.keys() - {"_target_", "choice"}
        assert all(key.meaning for key in entry.keys.values())


@pytest.mark.parametrize(
    "line",
    [
        "+reg=mixup+dropout",
        "+reg=[dropout,mixup]",
        "+reg=mixup +reg=dropout",
        "reg=dropout reg=mixup",
        "reg=none+mixup +reg=[dropout]",
    ],
)
def test_each_spelling_of_a_stack_is_the_same_run(line):
    assert config_of(*line.split()) == config_of("+reg=dropout+mixup")
    assert list(config_of(*line.split())["reg"]) == ["dropout", "mixup"]


def test_nothing_regularizes_unless_it_is_listed():
    assert config_of()["reg"] == config_of("+reg=none")["reg"] == {}


def test_a_key_multiplies_only_the_stacks_that_have_it():
    runs = sweep("+reg=none,dropout,mixup+dropout reg.dropout.p=0.1,0.5 seed=0,1")
    assert len(runs) == 10
    assert [run.label for run in runs[:3]] == ["none,seed=0", "none,seed=1", "dropout,p=0.1,seed=0"]
    assert all(config_of(*run.overrides) == run.config for run in runs)


def test_a_fixed_stack_joins_each_swept_one():
    assert [list(run.config["reg"]) for run in sweep("+reg=l1 +reg=none,sam")] == [["l1"], ["l1", "sam"]]


def test_labels_name_what_differs():
    runs = sweep("+reg=weight_decay+dropout epochs=3 reg.weight_decay.lam=0,1e-3 reg.dropout.p=0,0.25")
    assert runs[-1].label == "lam=0.001,p=0.25"
    runs = sweep("+reg=mixup+label_smoothing reg.mixup.alpha=1,2 reg.label_smoothing.alpha=0.1,0.2")
    assert runs[0].label == "mixup.alpha=1,label_smoothing.alpha=0.1"


def test_hydras_subdir_names_the_runs_of_a_sweep():
    assert [run.label for run in sweep("seed=4,5 hydra.sweep.subdir=${hydra.job.num}_${seed}")] == ["0_4", "1_5"]


def test_ranges_stop_short_of_their_end():
    assert [run.config["optimizer"]["lr"] for run in sweep("optimizer.lr=range(0.1,0.4,0.1)")] == [0.1, 0.2, 0.3]
    assert [run.config["seed"] for run in sweep("seed=range(3)")] == [0, 1, 2]


@pytest.mark.parametrize(
    "name", ["données (1), final.csv", "a=b.csv", "[x].csv", "007", "1e3", "it's.csv", "~/a b.csv"]
)
def test_a_path_is_taken_as_typed_and_repeats(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    (run,) = expand(["dataset=npz", f"dataset.path={name}"], composer=COMPOSER).runs
    assert run.config["dataset"]["path"] == str(tmp_path / name.removeprefix("~/"))
    assert config_of(*run.overrides) == run.config


@given(st.text(st.characters(categories=["L", "N", "P", "S", "Zs"], exclude_characters="$"), min_size=1))
def test_any_name_survives_being_written_as_an_override(name):
    assert config_of(format_override("name", name))["name"] == name


def test_values_may_refer_to_others():
    assert config_of("seed=3", "dataset.split_seed=${seed}")["dataset"]["split_seed"] == 3


@pytest.mark.parametrize(
    ("text", "folder"),
    [
        ("runs/${name}_${seed}", "runs/mine3_3"),
        ("runs/${hydra:runtime.choices.model}/${schedule.choice}", "runs/mlp/cosine"),
        ("runs/${hydra.job.override_dirname}", "runs/model=mlp,name=mine3,seed=3"),
    ],
)
def test_the_folder_may_refer_to_the_values_given(text, folder):
    given = ["seed=3", "model=mlp", "name=mine3", f"hydra.run.dir={text}"]
    assert expand(given, composer=COMPOSER).folder == folder


def test_the_name_of_the_folder_is_resolved():
    assert expand(["seed=3", "name=seed${seed}"], composer=COMPOSER).label == "seed3"


@pytest.mark.parametrize("start", [b"", b"\xef\xbb\xbf# @package reg.mine\n", b"# @package reg.other\n"])
def test_a_regularizers_file_needs_its_first_line(start, tmp_path):
    (tmp_path / "reg").mkdir()
    (tmp_path / "reg/mine.yaml").write_bytes(start + b"_target_: mine.Mine\nalpha: 0.1\n")
    with pytest.raises(BadInput, match=r"must start with the line `# @package reg\.mine`"):
        expand(["+reg=mine"], composer=Composer(tmp_path))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("+reg=mixpu", "Did you mean mixup?"),
        ("norm=Group", "Did you mean group?"),
        ("epoch=3", "Did you mean epochs?"),
        ("+lrr=3", "Unknown key lrr"),
        ("lr=0.1", "Did you mean optimizer.lr?"),
        ("modle=mlp", "Did you mean model?"),
        ("+reg=mixup +reg.mixup.alpah=1", "Did you mean reg.mixup.alpha?"),
        ("+reg=mixup ++reg.dropout.p=0.1", "no run has dropout in its stack"),
        ("norm.groups=4", "It goes with norm=group"),
        ("seed=0,1", "Add -m"),
        ("+reg=mixup,dropout", "join a stack with +"),
        ("mixup", "Write key=value"),
        ("seed=${nothing}", "cannot be resolved"),
        ("hydra.run.dir=runs/${nothing}", "hydra.run.dir cannot be resolved"),
        ("optimizer.weight_decay=1e-4", "add +reg=weight_decay. Its keys are reg.weight_decay.lam"),
        ("dropout=0.5", "add +reg=dropout"),
        ("+reg=batch_norm", "write norm=batch"),
    ],
)
def test_mistakes_are_named(line, message):
    with pytest.raises(BadInput) as raised:
        config_of(*line.split())
    assert message in str(raised.value)


@pytest.mark.parametrize(
    ("line", "size"), [("seed=range(101) epochs=range(1,101)", "10,100"), ("seed=range(1000000000)", "1,000,000,000")]
)
def test_a_huge_sweep_is_refused_with_its_size(line, size):
    with pytest.raises(BadInput, match=f"{size} runs"):
        sweep(line)


def test_an_experiment_brings_its_stack_values_and_sweep(tmp_path):
    (tmp_path / "experiment").mkdir()
    (tmp_path / "experiment/mine.yaml").write_text(
        "# @package _global_\n"
        "defaults: [{override /model: mlp}, {override /reg: [l2]}]\n"
        "reg: {dropout: {p: 0.3}}\n"
        "hydra: {mode: MULTIRUN, sweeper: {params: {+reg: 'none,dropout', seed: '0,1'}}}\n"
    )
    composer = Composer(tmp_path)
    runs = expand(["+experiment=mine", "seed=5"], composer=composer).runs
    assert [(list(run.config["reg"]), run.config["seed"]) for run in runs] == [(["l2"], 5), (["dropout", "l2"], 5)]
    assert dict(flatten(runs[1].config))["reg.dropout.p"] == 0.3
    (alone,) = expand(runs[1].overrides[:-1], composer=composer).runs
    assert alone.config == runs[1].config
