"""Writes a run's model for use without regbench, and beside it FILE.json, which describes its inputs and outputs."""

import os
from importlib.util import find_spec
from pathlib import Path

from regbench.cli.arguments import Parser
from regbench.errors import BadInput
from regbench.files import replacing, user_path, write_json

EXAMPLES = """examples:
  regbench export outputs/RUN model.onnx
  regbench export outputs/RUN model.pt2"""

PACKAGES = {".onnx": ("onnx", "onnxscript", "onnxruntime"), ".pt2": ()}


def main(arguments: list[str]) -> int:
    parser = Parser("export", __doc__, EXAMPLES)
    parser.add_saved_model()
    parser.add_argument("file", type=Path, metavar="FILE", help="ends in .onnx, or in .pt2 for torch.export.load")
    options = parser.parse(arguments)
    file = user_path(options.file)
    suffix, described = file.suffix.lower(), file.parent / f"{file.name}.json"
    if suffix not in PACKAGES:
        raise BadInput(f"{file} is of an unknown type. End its name in .onnx, or in .pt2 for torch.export.load.")
    if missing := [name for name in PACKAGES[suffix] if not find_spec(name)]:
        raise BadInput(f"Writing {suffix} needs the onnx extra. Install it with: pip install {' '.join(missing)}")
    if file.is_dir() or not file.parent.is_dir() or not os.access(file.parent, os.W_OK):
        raise BadInput(f"{file} cannot be written. Name a file in a folder that exists and that you may write to.")

    from regbench.cli.terminal import out
    from regbench.models.export import description, export, exported_schema
    from regbench.models.saved import load
    from regbench.progress import working

    model = load(options.run, options.trust)
    with working(f"Exporting as {suffix}"):
        content, difference = export(model, suffix)
    try:
        with replacing(file) as stream:
            stream.write(content)
        write_json(described, description(exported_schema(model)))
    except OSError as error:
        raise BadInput(f"{file} cannot be written: {error.strerror}.") from error
    out.print(
        f"Wrote {file} ({len(content) / 1e6:,.2f} MB). On random inputs it is within {difference:.1g} of the model."
    )
    out.print(f"Its inputs and outputs are described in {described}")
    return 0
