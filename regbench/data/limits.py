"""The largest inputs that are accepted. Each is checked before the memory is asked for."""

from psutil import virtual_memory

from regbench.errors import BadInput

MOST_VALUES = 1_000_000_000  # rows × columns, as read and after encoding
BYTES_PER_VALUE = 20  # at the peak of reading a table, with room left to train
MOST_ROWS = 50_000_000
MOST_COLUMNS = 100_000
MOST_PIXELS = 150_000_000  # in one image file
LARGEST_SIDE = 2048  # of the images that a model is given


def check_values(rows: int, columns: int, remedy: str) -> None:
    most = min(MOST_VALUES, virtual_memory().total // BYTES_PER_VALUE)
    if rows * columns > most or rows > MOST_ROWS:
        raise BadInput(
            f"{rows:,} rows of {columns:,} values are too many: on this machine the limits are {MOST_ROWS:,} rows "
            f"and {most:,} values in all. {remedy}"
        )
