#!/usr/bin/env bash
# Shows that pre-empted Slurm jobs go on from their checkpoints to the same bits as runs that were left alone:
#
#   scripts/slurm.sh scripts/slurm_preemption.sh
set -euo pipefail
cd "$(mktemp -d)"
sweep=(regbench train -m model=mlp +reg=dropout+mixup epochs=150 seed=0,1 threads=1)

"${sweep[@]}" hydra/launcher=submitit_slurm hydra.sweep.dir=slurm &
sender=$!
until compgen -G "slurm/*/checkpoint.pt" >/dev/null; do kill -0 $sender && sleep 0.2 || exit 1; done
srun --partition=urgent --exclusive squeue
# Slurm holds a job that it has queued again for two minutes.
for job in $(squeue --noheader --array --partition=main --format=%i); do scontrol update job="$job" StartTime=now; done
wait $sender

"${sweep[@]}" hydra.sweep.dir=alone >/dev/null
grep "resumed after" slurm/*/train.log
for run in seed=0 seed=1; do cmp "slurm/$run/model.pt" "alone/$run/model.pt"; done
echo "The same bits, in $PWD."
