#!/usr/bin/env bash
# Makes the table of docs/what-helps-where.md: one comparison, grown column by column. Arguments are passed on.
set -euo pipefail

folder=outputs/what_helps_where
anywhere=dropout,weight_decay,l1,mixup,noise
compare() { regbench compare model=mlp hydra.sweep.dir=$folder --trials 18 "$@"; }

compare +reg=$anywhere,label_smoothing,flip dataset.label_noise=0,0.3 "$@" > /dev/null
compare +reg=$anywhere,label_smoothing,flip dataset.train_size=500 "$@" > /dev/null
compare +reg=$anywhere dataset=synthetic --html $folder.html "$@"
