"""The cells of a comparison: which rows fit which columns, and what each one searches."""

from dataclasses import replace
from typing import Any

from xxhash import xxh3_64_hexdigest

from regbench.config.keys import Config, regularizer_of
from regbench.config.launchers import Launcher
from regbench.config.request import RunSpec
from regbench.data.loading import load_data
from regbench.errors import BadInput
from regbench.execution.checks import checkable
from regbench.regularizers.plan import Plan
from regbench.studies.grid import Grid
from regbench.studies.manifest import Listed
from regbench.studies.search.asked import Asked
from regbench.studies.search.knobs import listed_knob
from regbench.studies.search.space import folds_of, knobs_of, scoring_cost
from regbench.training.prepare import prepare

# What the manifest keeps of one row in one column. Reports read it too, and docs/development.md lists its keys.
Record = dict[str, Any]


def lay_out(grid: Grid, asked: Asked, launcher: Launcher) -> tuple[list[Record], list[RunSpec]]:
    """Returns a record for each cell, and the specs of the cells that fit.

    The record of a cell that fits has the index of its spec as `template`.
    """
    records: list[Record] = []
    specs: list[RunSpec] = []
    for number, column in enumerate(grid.columns):
        baseline = _baseline(checkable(column.with_stack(grid.rows[0]).config, launcher))
        for row in grid.rows:
            spec = replace(column.with_stack(row), label=column.label)
            against = [{"stack": sorted(other)} for own, other in grid.pairs if own == row]
            records.append(
                record := {"column": number, "heading": column.label, "stack": sorted(row), "against": against}
            )
            try:
                if isinstance(baseline, BadInput):
                    raise baseline
                config = checkable(spec.config, launcher)
                knobs = knobs_of(config, baseline, asked, grid.typed, grid.request.composition.ranges)
            except BadInput as refusal:
                record["refusal"] = str(refusal)
                continue
            knobs += [
                listed_knob(key, values) for key, values in grid.listed.items() if regularizer_of(key) in (None, *row)
            ]
            folds = folds_of(baseline, column.config)
            record |= {"template": len(specs), "knobs": list(map(vars, knobs)), "folds": folds}
            record["scoring_cost"] = scoring_cost(baseline)
            specs.append(spec)
    return _without_misfits(records, grid), specs


def _baseline(config: Config) -> Plan | BadInput:
    """Returns a column's baseline, or why its model does not fit. Data that cannot be read is refused at once."""
    try:
        return prepare(config)
    except BadInput as refusal:
        load_data(config["dataset"], refit=False)
        return refusal


def _without_misfits(records: list[Record], grid: Grid) -> list[Record]:
    fitting = {frozenset(record["stack"]) for record in records if "template" in record}
    if grid.is_ablation:  # A part may need another, as rdrop needs dropout. Its rows without that one are marked.
        if misfits := [r for r in records if "refusal" in r and set(r["stack"]) == frozenset.union(*grid.rows)]:
            raise BadInput(misfits[0]["refusal"])
        return records
    misfits = [record for record in records if frozenset(record["stack"]) not in fitting]
    if misfits and (grid.must_fit or len(fitting) <= 1):
        raise BadInput(misfits[0]["refusal"])
    return [record for record in records if frozenset(record["stack"]) in fitting]


def name_cells(records: list[Record], templates: list[Listed]) -> None:
    """Gives the cells and the columns names by which a later command in the same folder finds them."""
    columns: dict[int, str] = {}
    for record in records:
        if "template" in record:
            what = [templates[record["template"]].identity, record["knobs"], record["folds"]]
            record["name"] = xxh3_64_hexdigest(ascii(what).encode())
            columns.setdefault(record["column"], record["name"])  # a column takes the name of its baseline's cell
    shared = len(set(columns.values())) < len(columns)  # some columns differ only in a regularizer's key
    for record in records:
        name = columns.get(record["column"], "")  # A column that does not fit has none.
        record["column"] = name + (record["heading"] if shared or not name else "")
