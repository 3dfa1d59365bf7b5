"""Draws what regularizers do to the same few training images: those in +reg=, or else all that change inputs."""

from regbench.cli.arguments import Parser
from regbench.cli.terminal import out
from regbench.config.compose import Composer
from regbench.config.overrides import parse_overrides
from regbench.config.request import expand
from regbench.errors import BadInput
from regbench.files import replacing, user_path
from regbench.runs.folder import OUTPUTS

EXAMPLES = """examples:
  regbench preview
  regbench preview +reg=crop+flip+cutout
  regbench preview +reg=randaugment,cutout reg.randaugment.magnitude=5,15,25
  regbench preview dataset=folder dataset.path=DIR --output mine.png

Commas make rows, as they make the runs of a sweep."""
MOST_IMAGES, MOST_ROWS = 64, 100


def main(arguments: list[str]) -> int:
    parser = Parser("preview", __doc__, EXAMPLES)
    parser.add_overrides()
    parser.add_argument(
        "--output", "-o", type=user_path, default=OUTPUTS / "preview.png", metavar="FILE", help="%(default)s"
    )
    parser.add_argument("--images", type=int, default=12, metavar="N", help="in each row (%(default)s)")
    options = parser.parse(arguments)
    if options.output.suffix.lower() != ".png":
        raise BadInput(f"--output {options.output} must end in .png.")
    if not 2 <= options.images <= MOST_IMAGES:
        raise BadInput(f"--images {options.images} will not do: it must be from 2 to {MOST_IMAGES}.")
    composer = Composer(*options.config_dir)
    axes = parse_overrides(options.overrides, composer.catalogue.groups, multirun=True)
    for axis in axes:
        if len(axis.values) > 1 and axis.key.partition(".")[0] != "reg":
            raise BadInput(
                f"{axis.key} has several values, but the rows of a preview differ only in their regularizers."
            )

    from regbench.preview import draw_rows, input_methods, preview_rows

    every = [] if any(axis.key == "reg" for axis in axes) else [f"+reg={','.join(input_methods(composer.catalogue))}"]
    runs = expand([*every, *options.overrides], multirun=True, composer=composer).runs
    if len(runs) > MOST_ROWS:
        raise BadInput(f"These overrides make {len(runs):,} rows, and the most is {MOST_ROWS}.")
    rows = {run.label if len(runs) > 1 else "+".join(run.config["reg"]) or "none": run.config for run in runs}
    sheet = draw_rows(preview_rows(rows, options.images))
    try:
        options.output.parent.mkdir(parents=True, exist_ok=True)
        with replacing(options.output) as file:
            sheet.save(file, "PNG")
    except OSError as error:
        raise BadInput(f"--output {options.output} cannot be written: {error.strerror}.") from error
    out.print(f"Picture: {options.output}")
    return 0
