"""Turns folders of runs into a report with its verdicts."""

from collections.abc import Sequence
from pathlib import Path

from regbench.errors import BadInput
from regbench.report.ablation import lay_out_as_ablations
from regbench.report.baselines import default_baselines, named_baselines
from regbench.report.best_of import at_best_of, at_best_rates
from regbench.report.comparison import comparison_report
from regbench.report.discovery import find_runs
from regbench.report.sections import Report, gather
from regbench.report.verdicts import compare


def study(
    paths: Sequence[Path],
    metric: str | None = None,
    baseline: str | None = None,
    every_metric: bool = False,
    ablation: bool = False,
    best_of: Sequence[str] = (),
) -> Report:
    """Returns a report of the runs under `paths`, grouped, ranked and judged.

    Differences are in the chosen metric or, with `every_metric`, in all of them.
    """
    discovery = find_runs(paths)
    if not discovery.runs:
        if baseline is not None or best_of:
            raise BadInput(
                f"{discovery.comparisons[0]} holds a comparison, which has its own baseline and has chosen its "
                "settings. Leave out --baseline and --best-of, or give another baseline to `regbench compare --base`."
            )
        found = comparison_report(discovery.comparisons, metric, every_metric)
        found.problems += discovery.problems
        found.left_out = discovery.left_out
        return found
    found = gather(discovery, metric)
    if best_of:
        found = at_best_of(found, best_of, every_metric)
    elif ablation:
        lay_out_as_ablations(found)
    else:
        _judge(found, baseline, every_metric)
        if baseline is None and (leading := at_best_rates(found, every_metric)):
            found.at_best.append(leading)
    if discovery.comparisons:
        found.at_best.insert(0, comparison_report(discovery.comparisons, None, every_metric))
    return found


def _judge(found: Report, baseline: str | None, every_metric: bool) -> None:
    baselines = default_baselines(found.groups) if baseline is None else named_baselines(found.groups, baseline)
    pairs = [(group, base) for group, base in baselines.items() if group is not base and group.runs]
    in_use = {base for _, base in pairs}
    found.baselines = {group: base for group, base in baselines.items() if base in in_use}
    found.comparisons = {comparison.group: comparison for comparison in compare(pairs, every_metric)}
