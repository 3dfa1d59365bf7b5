# Your own arrays: x and y, or x_train, y_train and, if you have them, the same for dev and test.
defaults: [_splits, _self_]
_target_: regbench.data.arrays.Npz
path: ???  # the .npz file
group: null  # an array whose values must not straddle splits
kind: auto  # rows, images, signals or tokens; auto goes by the shape and the values, and says what it chose
channels: auto  # first or last: where images and signals have their channels
padding: auto  # the id that stands for no token, or none; auto is 0 where zeros only end, or only start, the rows
pixels: auto  # in_range takes any images within 0 to 1, 255 or 65535 for pixels, however little of that they use
overlap: drop  # leaves out of train what a given dev or test repeats; or keep
legacy: false  # true splits as release 0.1.0 did
