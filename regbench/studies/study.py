"""A study at work in its folder. It trains the runs that it is asked for, unless they are there already."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from regbench.config.launchers import Launcher, commands_in
from regbench.config.request import RunSpec
from regbench.errors import BadInput, Unfinished
from regbench.execution.checks import Checked, check_runs
from regbench.execution.launch import allocation_for, finish_run, in_words, open_pool
from regbench.execution.machine import Demand
from regbench.execution.pool import Pool
from regbench.files import user_path
from regbench.progress import tell, working
from regbench.runs.folder import TRIALS, Busy, give_up_folder, new_folder, study_label, working_in
from regbench.runs.identity import check_same_inputs, input_hashes, run_identity
from regbench.runs.result import Result, is_settled, result_so_far, write_result
from regbench.runs.trust import resume_command
from regbench.studies.manifest import Kind, Listed, Manifest, check_inside, manifest_file, read_manifest
from regbench.wording import counted, format_figure

GROWING: tuple[Kind, ...] = ("sweep", "experiment", "comparison")
MOST_PLAIN_LINES = 100


class Study:
    """An open study: its manifest, its folder, and workers that are reused until it closes."""

    def __init__(self, manifest: Manifest, held: ExitStack) -> None:
        self.manifest, self.folder, self._held = manifest, manifest.folder, held
        self.at_once, self.failures = 1, 0
        self._pool: Pool | None = None

    @property
    def state(self) -> dict:
        return self.manifest.state

    def check(self, specs: Sequence[RunSpec]) -> Checked:
        return check_runs(specs, self.manifest.launcher)

    def check_listed(self, listed: Sequence[Listed]) -> Checked:
        """Checks the listed runs, and refuses data or files that have changed since they were listed."""
        checked = self.check([each.spec for each in listed])
        for each, now in zip(listed, checked.results, strict=True):
            check_same_inputs(each.inputs, now)
        return checked

    def pool(self, demand: Demand, most: int | None = None) -> Pool:
        """Returns the study's pool. The first call opens it, for at most `most` pieces of work at once."""
        if not self._pool:
            allocation = allocation_for(self.manifest.launcher, demand, most)
            allocation = replace(allocation, threads=self.manifest.threads or allocation.threads)
            self.manifest.threads, self.at_once = allocation.threads, allocation.workers
            self.manifest.save()
            self._pool = self._held.enter_context(open_pool(self.manifest.launcher, allocation, self.folder))
        return self._pool

    def close_pool(self) -> None:
        """Closes the pool, so that the machine is shared out afresh for the next work."""
        self._held.close()
        self._pool = self.manifest.threads = None

    def train(self, specs: Sequence[RunSpec], checked: Checked | None = None, within: str = "") -> list[Path]:
        """Trains the runs, and returns each one's folder.

        A run with the identity of one in the manifest reuses its folder. The others are added to the manifest.
        """
        if not specs:
            return []
        checked = checked or self.check(specs)
        wanted = [listing(spec, result) for spec, result in zip(specs, checked.results, strict=True)]
        known = {run.identity: run for run in self.manifest.runs}
        new = [run for run in wanted if run.identity not in known]
        for run, name in zip(new, self.manifest.new_folders((run.spec.label for run in new), within), strict=True):
            run.folder = name
        for run in wanted:
            if not run.folder:  # its data may have moved, say, so the newer spec is the one to go on with
                run.folder, known[run.identity].spec = known[run.identity].folder, run.spec
        self.manifest.runs += new
        self._finish(wanted, checked)
        return [self.folder / run.folder for run in wanted]

    def train_in(self, specs: dict[str, RunSpec]) -> None:
        """Trains each run in the folder that is its key."""
        for name in specs:
            check_inside(self.folder, name)
        checked = self.check(list(specs.values()))
        wanted = [listing(specs[name], result, name) for name, result in zip(specs, checked.results, strict=True)]
        self.manifest.runs = [run for run in self.manifest.runs if run.folder not in specs] + wanted
        self._finish(wanted, checked)

    def finish_listed(self) -> None:
        """Trains the listed runs that were interrupted, failed or never began."""
        if left := [run for run in self.manifest.runs if not self._is_settled(run)]:
            files = {} if left[0].identity else self._files_of_results()  # format 1 listed the data's hash alone
            self._finish(left, self.check_listed([replace(run, inputs=files | run.inputs) for run in left]))

    def _files_of_results(self) -> dict[str, str]:
        """Returns the hashes of the teachers and policies that the study's runs have read so far."""
        results = filter(None, (result_so_far(self.folder / run.folder) for run in self.manifest.runs))
        return {key: value for one in results for key, value in input_hashes(one).items() if key.startswith("reg.")}

    def _is_settled(self, run: Listed) -> bool:
        folder = self.folder / run.folder
        result = result_so_far(folder)
        return result is not None and is_settled(result, folder, run.spec.keeps_model)

    def _finish(self, runs: Sequence[Listed], checked: Checked) -> None:
        left = {
            (self.folder / run.folder).absolute(): (run.spec, result)
            for run, result in zip(runs, checked.results, strict=True)
            if not self._is_settled(run)
        }
        for folder in filter(Path.is_dir, left):
            with working_in(folder):  # a cluster's jobs outlive the command that sent them
                pass
        if self._pool or not left:
            self.manifest.save()
        if not left:
            return
        pool, counts, last_line = self.pool(checked.demand, len(left)), Counter[str](), 0.0
        if len(runs) > len(left):
            tell(f"Reusing {counted(len(runs) - len(left), 'finished run')}.")
        tell(f"Training {counted(len(left), 'run')}, {min(self.at_once, len(left)):,} at a time, in {self.folder}")
        with working("") as bar:

            def tick() -> None:
                done = counts["finished"]
                note = f"{done:,} done, {pool.running:,} running, {counts.total() - done:,} failed"
                bar.show(counts.total() + pool.progress, len(left), f"{note} of {len(left):,}")

            for (_, folder), outcome in pool.each(finish_run, [(left[f][0], f) for f in left], tick):
                result = _failure(folder, *left[folder], outcome) if isinstance(outcome, Exception) else outcome
                counts[result["status"]] += 1
                line = f"{counts.total()}/{len(left)} {folder.name}"
                if result["status"] != "finished":
                    tell(f"{line} {result['status']}. {result['error']}", trouble=True)
                elif len(left) <= MOST_PLAIN_LINES or time.monotonic() > last_line + 1:
                    metric, dev, last_line = result["metric"], result["metrics"].get("dev"), time.monotonic()
                    bar.log(
                        f"{line}: dev {metric} {format_figure(metric, dev[metric])}" if dev else f"{line}: finished"
                    )
        self.failures += counts["failed"]


def listing(spec: RunSpec, result: Result, folder: str = "") -> Listed:
    version = result["environment"]["versions"]["regbench"]
    return Listed(spec, folder, f"{run_identity(result)} {version}", input_hashes(result))


@contextmanager
def open_study(
    kind: Kind, wanted: str | None, label: str, launcher: Launcher, names: Sequence[str] = ()
) -> Iterator[Study]:
    """Opens a study in a new folder, or the earlier one that `wanted` holds if this kind can add to it.

    `names` are the files that the study will write, which a new folder must not already hold.
    """
    earlier = manifest_file(user_path(wanted)) if wanted and kind in GROWING else None
    with ExitStack() as held:
        if earlier:
            held.enter_context(working_in(earlier.parent))
            manifest = replace(read_manifest(earlier), launcher=launcher, threads=None, started=time.monotonic())
            if manifest.kind not in GROWING or (manifest.kind == "comparison") != (kind == "comparison"):
                raise BadInput(
                    f"{earlier.parent} holds a {manifest.kind}, which a {kind} cannot add to. Choose another folder."
                )
            manifest.kind = kind
        else:
            manifest = Manifest(
                held.enter_context(new_folder(wanted, study_label(label), [TRIALS, *names])), kind, launcher
            )
        try:
            with at_work(manifest) as study:
                yield study
        except (BadInput, Unfinished):
            has_begun = (manifest.folder / TRIALS).exists() or any(
                (manifest.folder / run.folder).exists() for run in manifest.runs
            )
            if not earlier and not has_begun:
                give_up_folder(manifest.folder)
            raise


@contextmanager
def at_work(manifest: Manifest, resumed_with: Sequence[str] = ()) -> Iterator[Study]:
    """Yields the open study, and says how to go on if it is interrupted or a run fails.

    The caller holds the folder's lock.
    """

    def to_resume() -> str:
        configs = [listed.spec.config for listed in (*manifest.templates, *manifest.runs)]
        return resume_command(manifest.folder, configs, commands_in(manifest.launcher), resumed_with)

    manifest.mend_log()
    with ExitStack() as held:
        study = Study(manifest, held)
        try:
            yield study
        except KeyboardInterrupt:
            if manifest_file(manifest.folder):
                tell(f"Interrupted. To go on: {to_resume()}")
            raise
        finally:
            if study.failures:
                tell(f"To try the failed runs again: {to_resume()}")


def _failure(folder: Path, spec: RunSpec, unfinished: Result, error: Exception) -> Result:
    """Records an error that the run could not record itself, as when its process was killed."""
    earlier = result_so_far(folder)
    if earlier and is_settled(earlier, folder, spec.keeps_model):
        return earlier
    result: Result = (earlier or unfinished) | {
        "status": "failed",
        "error": in_words(error),
        "format": unfinished["format"],
    }
    if not isinstance(error, Busy):
        with suppress(OSError):  # the same cause may stop this too
            folder.mkdir(parents=True, exist_ok=True)
            write_result(folder, result)
    return result
