# For text and token ids: embeddings, convolutions side by side, and their maximum over the text (Kim, 2014).
_target_: regbench.models.sequences.TextCNN
width: 64  # numbers in a token's embedding
filters: 64  # for each kernel
kernels: [3, 4, 5]  # how many tokens each convolution sees
