# Your own images: a folder for each class, with or without train/, val/ and test/ above them.
defaults: [_splits, _self_]
_target_: regbench.data.images.folder.Folder
path: ???  # the folder
size: auto  # the side in pixels, or [height,width]; auto keeps one size of up to 96, and else takes at most 64
channels: auto  # 1 for grey or 3 for colour; auto is grey only if every train image is
resize: crop  # or stretch: how an image of another shape is made to fit
