import numpy as np
from PIL import Image

from regbench.data import loading
from regbench.data.loading import load_data
from tests.data.sources import node
from tests.data.tables import plants


def test_a_rewritten_file_gives_the_new_data(tmp_path):
    path, test = tmp_path / "t.csv", tmp_path / "test.csv"
    plants().to_csv(path, index=False)
    plants(30, seed=1).to_csv(test, index=False)
    keys = node("csv", path=path, test_path=test, target="kind")
    first = load_data(keys, refit=False)
    assert load_data(keys, refit=False) is first
    plants(40, seed=1).to_csv(test, index=False)
    assert (len(first.test), len(load_data(keys, refit=False).test)) == (30, 40)


def test_a_redrawn_image_gives_the_new_data(tmp_path):
    for shade in range(20):
        folder = tmp_path / "photos" / "ab"[shade % 2]
        folder.mkdir(parents=True, exist_ok=True)
        Image.new("L", (4, 4), shade).save(folder / f"{shade}.png")
    keys = node("folder", path=tmp_path / "photos", root=tmp_path / "cache")
    first = load_data(keys, refit=False)
    assert load_data(keys, refit=False) is first
    Image.new("L", (4, 4), 255).save(tmp_path / "photos" / "a" / "0.png")
    assert load_data(keys, refit=False).train.store.max() == 255


def test_folds_are_kept_together_unless_each_has_a_large_store(tmp_path, monkeypatch):
    def kept(choice, **keys):
        folds = [node(choice, folds=5, fold=fold, **keys) for fold in range(5)]
        first = [load_data(fold, refit=False) for fold in folds]
        return load_data(folds[0], refit=False) is first[0]

    plants().to_csv(tmp_path / "t.csv", index=False)
    np.savez(tmp_path / "a.npz", x=np.arange(100.0), y=np.arange(100) % 2)
    assert kept("csv", path=tmp_path / "t.csv", target="kind")
    loading.forget_data()
    monkeypatch.setattr(loading, "SPARE_BYTES", 100)
    assert kept("npz", path=tmp_path / "a.npz")
    assert not kept("csv", path=tmp_path / "t.csv", target="kind")
