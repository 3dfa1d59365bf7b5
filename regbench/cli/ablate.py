"""Which parts of this stack help? Trains the base, each part alone, the whole stack and the stack less each part."""

from regbench.cli.arguments import Parser
from regbench.cli.report import add_output_options, check_output_options, publish
from regbench.cli.terminal import command, err
from regbench.config.compose import Composer
from regbench.report.ablation import ablate
from regbench.report.study import gather
from regbench.runs.folder import check_free
from regbench.sweeps.ablation import SEEDS, plan_ablation

EXAMPLES = """examples:
  regbench ablate +reg=dropout+mixup+weight_decay
  regbench ablate +reg=mixup+label_smoothing --base crop+flip --seeds 3
  regbench ablate +reg=dropout+weight_decay reg.dropout.p=0.1,0.5 --html ablation.html

Given a list of values for a key, each row takes the one that is best on dev."""


def main(arguments: list[str]) -> int:
    parser = Parser("ablate", __doc__, EXAMPLES)
    parser.add_overrides()
    parser.add_argument("--base", default="none", metavar="A+B", help="regularizers that stay in every row")
    parser.add_argument("--seeds", type=int, metavar="N", help=f"how many seeds each row gets ({SEEDS})")
    parser.add_argument("--dry-run", action="store_true", help="list the runs, and train none")
    parser.add_argument("--multirun", "-m", action="store_true", help="changes nothing: an ablation is always a sweep")
    add_output_options(parser)
    options = parser.parse(arguments)
    check_output_options(options)
    request = plan_ablation(options.overrides, options.base, options.seeds, Composer(options.config_dir))
    if options.dry_run:
        print("\n".join(command("regbench", "train", *run.overrides) for run in request.runs))
        return 0
    if request.folder:
        check_free(request.folder)

    from regbench.cli.sweep import train_sweep  # imports torch, which the checks above can do without

    folder, status = train_sweep(request, ablation=True)
    found = gather([folder])
    publish(found, options, ablate(found), commands=[command("regbench", "ablate", *arguments)])
    err.print(f"To see it again: {command('regbench', 'report', folder, '--ablation')}")
    return status
