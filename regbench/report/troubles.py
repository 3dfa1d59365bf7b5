"""What a report counted, and what is not in its figures."""

from collections import defaultdict

from regbench.report.sections import Report
from regbench.wording import counted, plain

UNFINISHED = {"diverged": "diverged", "failed": "failed", "interrupted": "unfinished", "not_started": "not started"}


def tally(found: Report) -> str:
    statuses = found.statuses
    sentence = f"{counted(statuses.total(), 'run')} in {counted(len((found.whole or found).groups), 'group')}"
    if bad := [f"{statuses[status]:,} {word}" for status, word in UNFINISHED.items() if statuses[status]]:
        sentence += f": {statuses['finished']:,} finished, {', '.join(bad)}"
    if found.repeats:
        sentence += f". {counted(found.repeats, 'repeat')} of the same run left out"
    return sentence + (f". {counted(len(set(found.problems)), 'file')} could not be read." if found.problems else ".")


def unfinished(found: Report, most: int) -> list[str]:
    """Returns lines about the runs that are not in the figures.

    Runs that ended the same way share a line, so that the table stays on the screen.
    """
    by_ending = defaultdict(list)
    for run in found.attempts:
        if not run.finished:
            by_ending[UNFINISHED[run.result["status"]], str(run.result["error"] or "")].append(run.folder)
    lines = [f"{sweep} has {counted(count, 'run')} not started." for sweep, count in found.not_started.items()]
    for (status, error), (first, *others) in by_ending.items():
        more = f" and {len(others):,} more" if others else ""
        lines.append(f"{status.capitalize()}: {first}{more}. {error}".strip())
    for section in [*found.sections, *found.empty_columns]:
        where = f" for {section.column}" if section.column else ""
        lines += [f"No runs of {label}{where}: {missing.why}" for label, missing in section.missing.items()]
    lines = _first([*lines, *found.left_out], most)
    if found.not_started or found.statuses["interrupted"]:
        lines.append("`regbench resume PATH` finishes what was interrupted.")
    return lines


def unreadable(found: Report, most: int) -> list[str]:
    return _first(list(dict.fromkeys(found.problems)), most)


def _first(lines: list[str], most: int) -> list[str]:
    shown = list(map(plain, lines[:most]))
    if len(lines) > most:
        shown.append(f"… and {len(lines) - most:,} more, which --format json lists.")
    return shown
