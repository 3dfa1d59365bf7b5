"""From folders to a report with its verdicts."""

from collections.abc import Sequence
from pathlib import Path

from regbench.report.ablation import lay_out_as_ablations
from regbench.report.baselines import default_baselines, named_baselines
from regbench.report.comparison import comparison_report, comparison_state
from regbench.report.sections import Report, gather
from regbench.report.verdicts import compare


def study(
    paths: Sequence[Path],
    metric: str | None = None,
    baseline: str | None = None,
    every_metric: bool = False,
    ablation: bool = False,
) -> Report:
    """The runs under `paths`, grouped, ranked and judged. Differences are in the chosen metric, or in every one."""
    if len(paths) == 1 and baseline is None and (state := comparison_state(Path(paths[0]))):
        return comparison_report(Path(paths[0]), state, metric, every_metric)
    found = gather(paths, metric)
    if ablation:
        lay_out_as_ablations(found)
        return found
    baselines = default_baselines(found.groups) if baseline is None else named_baselines(found.groups, baseline)
    pairs = [(group, base) for group, base in baselines.items() if group is not base and group.runs]
    in_use = {base for _, base in pairs}
    found.baselines = {group: base for group, base in baselines.items() if base in in_use}
    found.comparisons = {comparison.group: comparison for comparison in compare(pairs, every_metric)}
    return found
