"""The largest inputs that are accepted. Each is checked before the memory is asked for."""

from regbench.errors import BadInput

MOST_VALUES = 1_000_000_000  # rows × columns after encoding: 4 GB as float32
MOST_ROWS = 50_000_000


def check_values(rows: int, columns: int, remedy: str) -> None:
    if rows * columns > MOST_VALUES or rows > MOST_ROWS:
        raise BadInput(
            f"{rows:,} rows of {columns:,} numbers are too many: the limits are {MOST_ROWS:,} rows and "
            f"{MOST_VALUES:,} numbers in all. {remedy}"
        )
