"""The stacks that an ablation trains, and the pairs of them that it compares."""

from regbench.config.keys import stack_name

Row = frozenset[str]  # the names of one stack's regularizers
WHOLE = "all together"


def ablation_stacks(base: Row, parts: Row) -> dict[Row, str]:
    """Returns each stack's row name, for the base, each part alone, the whole less each part, and the whole."""
    rows = {base: stack_name(base), **{base | {part}: f"+{part}" if base else part for part in sorted(parts)}}
    for stack, name in [*((base | parts - {part}, f"all but {part}") for part in sorted(parts)), (base | parts, WHOLE)]:
        rows.setdefault(stack, name)
    return rows


def ablation_pairs(base: Row, parts: Row) -> list[tuple[Row, Row]]:
    """Returns the pairs that an ablation compares: a stack with something, and the same stack without it."""
    whole = base | parts
    alone = [(base | {part}, base) for part in sorted(parts)]
    return list(dict.fromkeys([*alone, (whole, base), *((whole, whole - {part}) for part in sorted(parts))]))
