# Your own torch Dataset: dataset._target_=module.function, with +dataset.KEY=VALUE for its arguments.
defaults: [_splits, _self_]
_target_: ???
kind: auto  # rows, images, signals or tokens; auto goes by the shape and the values, and says what it chose
channels: auto  # first or last: where images and signals have their channels
padding: auto  # the id that stands for no token, or none; auto is 0 where zeros only end, or only start, the rows
lazy: auto  # true reads the items anew in each epoch and false keeps them; auto is true if they are random, or take more than 512 MiB
loader_workers: auto  # processes that read the items; auto is one for each of the run's threads, on Linux. It changes no result
overlap: drop  # leaves out of train what a given dev or test repeats; or keep
