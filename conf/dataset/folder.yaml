# Your own images: a folder for each class, or a table of file names and labels.
defaults: [_splits, _self_]
_target_: regbench.data.images.folder.Folder
path: ???  # the folder
labels: auto  # folders or table: where the labels are
labels_path: null  # the table, if it is not in the folder
target: auto  # the table's column of labels
group: auto  # the table's column whose values must not straddle splits, or none; auto takes a repeated identifier
size: auto  # the side in pixels, or [height,width]; small keeps one size of up to 96, else at most 64; auto is a pretrained model's, else small
channels: auto  # 1 for grey or 3 for colour; auto is grey only if every train image is
resize: crop  # or stretch: how an image of another shape is made to fit
depth: auto  # keeps what 16-bit and float files hold; rounded makes bytes of them, whatever is lost
overlap: drop  # leaves out of train what a given dev or test repeats; or keep
legacy: false  # true splits as release 0.1.0 did
