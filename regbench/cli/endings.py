"""What the terminal shows when a run or a study has ended. Each function returns the exit status."""

import argparse
import json
from pathlib import Path

from regbench.cli.terminal import out, plain_table
from regbench.config.keys import override_key
from regbench.config.overrides import format_override
from regbench.runs.folder import OUTPUTS
from regbench.runs.result import Result, read_result
from regbench.screens import err
from regbench.studies.manifest import manifest_file, read_manifest
from regbench.wording import command, format_figure, plain


def show_run(result: Result, folder: Path) -> int:
    from regbench.report.diagnosis import diagnosis
    from regbench.report.runs import read_run

    if result["status"] != "finished":
        err.print(f"The run {result['status']}. {result['error']}\nRun folder: {folder}")
        return 1
    metrics = result["metrics"]
    table = plain_table([""], map(plain, metrics))
    for name in dict.fromkeys(name for figures in metrics.values() for name in figures):
        cells = ("" if split.get(name) is None else format_figure(name, split[name]) for split in metrics.values())
        table.add_row(plain(name), *cells)
    table.add_row("examples", *(f"{result['data']['sizes'][split]:,}" for split in metrics))
    out.print(table)
    out.print(f"\nSaved epoch {result['selected_epoch']} of {result['epochs_run']}, in {result['seconds']:.1f} s.")
    _show_where(folder)
    if line := diagnosis(read_run(folder, problems=[])):
        out.print(line)
    return 0


def show_study(folder: Path, trust: bool, options: argparse.Namespace | None = None, typed: str = "") -> int:
    """Prints the outcome of a study, and returns the exit status.

    `options` are those of `report` that choose the output, and `typed` is the command that the page shows.
    """
    from regbench.cli.report import FOR_PROGRAMS, print_report, publish
    from regbench.studies.outcome import closing_report

    file = manifest_file(folder)
    kind = read_manifest(file).kind if file else "sweep"
    if kind == "policy search":
        return show_policy(folder)
    found = closing_report(folder, trust, every_metric=bool(options and options.format in FOR_PROGRAMS))
    if found is None:  # on a full disk there may be nothing to show
        return 1
    if found.claim:
        out.print(f"\n{found.claim}\n", soft_wrap=False)
    if options:
        publish(found, options, commands=[typed])
        err.print(
            f"To see it again: {command('regbench', 'report', folder, *(['--ablation'] if kind == 'sweep' else []))}"
        )
    else:
        print_report(found)
        if found.page:
            out.print(f"Page: {found.page}")
        if kind == "tuning":
            return _show_winner(folder, has_gain=bool(found.comparisons))
        _show_where(folder)
    return int(found.statuses.total() > found.statuses["finished"])


def _show_winner(folder: Path, has_gain: bool) -> int:
    from regbench.report.tuning import BEST

    best = read_result(folder / BEST)
    metric, metrics = best["metric"], best["metrics"]
    if not has_gain:
        out.print("\nNo regularizer beat training without one, on dev.")
    figures = (
        f"{split} {format_figure(metric, metrics[split][metric])}" for split in ("dev", "test") if split in metrics
    )
    out.print(f"\nWinner: {command('regbench', 'train', *best['overrides'])}")
    out.print(f"Its own run has {metric} {', '.join(figures)}.")
    _show_where(folder / BEST)
    return 0


def show_policy(folder: Path) -> int:
    from regbench.augment.policy import read_policy
    from regbench.studies.policy.run import FILES, SUMMARY

    summary, path = json.loads((folder / SUMMARY).read_bytes()), str(folder / FILES["controller"])
    out.print("Each image gets one of these at random:")
    for number, words in enumerate(read_policy("policy", path).in_words(summary["shape"]), 1):
        out.print(f"{number:>4}. {words}")
    table = plain_table(["reward"], ["first round", "last round", "chosen"])
    for name, rewards in summary["rewards"].items():
        shown = rewards["rounds"][0], rewards["rounds"][-1], rewards["policy"]
        table.add_row(plain(name), *(f"{value:.3f}" for value in shown))
    out.print("", table, "")
    if summary["config"]["search"]["reward"] == "cheap" and summary["rewards"]["controller"]["policy"] <= 0:
        out.print("Doing nothing has a reward of 0, so the search found nothing better than that.")
    own = [
        word for word in summary["overrides"] if override_key(word).partition(".")[0] not in ("search", "seed", "name")
    ]
    key = "reg.autoaugment.policy"
    policy = format_override(key, path) if "," in path else f"{key}={path}"  # in a sweep, a bare comma splits it
    out.print(f"Use it:  {command('regbench', 'train', *own, '+reg=autoaugment', policy)}")
    out.print(f"Test it: {command('regbench', 'compare', *own, '+reg=autoaugment', policy)}")
    _show_where(folder)
    return 0


def _show_where(folder: Path) -> None:
    out.print(f"Folder: {folder}")
    out.print(f"Curves: {command('tensorboard', '--logdir', OUTPUTS if folder.is_relative_to(OUTPUTS) else folder)}")
