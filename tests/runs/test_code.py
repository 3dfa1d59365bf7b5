"""The hash of the user's code changes with whatever changes a run."""

import sys

import pytest

from regbench.runs.code import hash_of


def hashed(source):
    exec(compile(source, "cell", "exec"), scope := {"__name__": "__main__"})
    return hash_of(scope["thing"])


def test_it_follows_what_the_code_does_and_what_it_refers_to():
    source = "WIDTH = 4\ndef helper(x): return x + 1\nclass thing:\n    def f(self, x): return helper(x) * WIDTH\n"
    assert hashed(source) == hashed(f"# a comment\nunrelated = 5\n\n{source}")
    edits = [("WIDTH = 4", "WIDTH = 5"), ("x + 1", "x + 2"), ("* WIDTH", "+ WIDTH"), ("self, x", "self, x=0")]
    assert len({hashed(source), *(hashed(source.replace(*edit)) for edit in edits)}) == 5


@pytest.mark.parametrize(
    "value",
    [
        "import argparse; value = argparse.Namespace(width={})",
        "import types; value = types.SimpleNamespace(width={})",
        "import numpy; value = numpy.float32({})",
        "import pandas; value = pandas.DataFrame(dict(width=[{}]))",
        "import omegaconf; value = omegaconf.OmegaConf.create(dict(width={}))",
        "import enum; value = enum.Enum('Width', 'a b')({})",
        "from torch import nn; value = [nn.ReLU, nn.Tanh, (None, nn.ReLU, nn.Tanh)[{}]]",
        "class Maker:\n    def make(self): return self.width\nmaker = Maker(); maker.width = {}; value = maker.make",
    ],
)
def test_it_follows_values_of_any_usual_kind(value):
    first, again, second = (hashed(value.format(number) + "\ndef thing(): return value") for number in (1, 1, 2))
    assert first == again != second


def test_it_ignores_the_state_of_loggers_and_generators():
    source = "import logging, numpy; log = logging.getLogger(); rng = numpy.random.default_rng()\n"
    assert len({hashed(f"{source}def thing(): log.info(rng.random())") for _ in range(2)}) == 1


def test_it_follows_a_module_that_a_function_imports_itself(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    hashes = set()
    for width in 2, 256:
        (tmp_path / "my_sizes.py").write_text(f"WIDTH = {width}\n")
        hashes.add(hashed("def thing():\n    import my_sizes\n    return my_sizes.WIDTH"))
        del sys.modules["my_sizes"]
    assert len(hashes) == 2
