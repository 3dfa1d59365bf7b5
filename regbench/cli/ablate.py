"""Which parts of this stack help? Compares the base, each part alone, the whole stack and the stack less each part."""

from regbench.cli.arguments import Parser
from regbench.cli.compare import compare

EXAMPLES = """examples:
  regbench ablate model=mlp +reg=dropout+mixup+weight_decay
  regbench ablate +reg=mixup+label_smoothing --base crop+flip epochs=20 --seeds 3
  regbench ablate +reg=dropout+weight_decay reg.dropout.p=0.1,0.5 --html ablation.html

Each row is searched as in `regbench compare`. A key that you set stays fixed, and of several numbers each row takes
the one that is best on dev."""


def main(arguments: list[str]) -> int:
    return compare(Parser("ablate", __doc__, EXAMPLES), arguments, is_ablation=True)
