import json
from collections.abc import Callable
from pathlib import Path

import pytest

from regbench.cli.main import main
from tests.report.simulated import World


@pytest.fixture
def world(tmp_path: Path) -> World:
    return World(tmp_path / "runs")


@pytest.fixture
def report(world: World, capsys: pytest.CaptureFixture, monkeypatch: pytest.MonkeyPatch) -> Callable[..., str]:
    """What `regbench report` prints of the world's runs."""

    def run(*arguments: object) -> str:
        capsys.readouterr()
        assert main(["report", str(world.folder), *map(str, arguments)]) == 0
        return capsys.readouterr().out

    monkeypatch.setattr("regbench.cli.terminal.out.width", 80)
    return run


@pytest.fixture
def groups(report: Callable[..., str]) -> Callable[..., dict[str, dict]]:
    """The groups of `--format json` by label, in their order."""
    return lambda *arguments: {g["label"]: g for g in json.loads(report("--format=json", *arguments))["groups"]}
