# What `regbench compare`, `ablate` and `tune` search. A file of the same form, given as `--space FILE`, replaces the entries that it has.

# Tried unless +reg= names others, as far as they fit the data and the model. The likeliest to help come first.
candidates:
  - dropout
  - weight_decay
  - mixup
  - label_smoothing
  - flip
  - crop
  - noise
  - ema
  - early_stopping
  - stochastic_depth
  - cutout
  - l1
  - sam
  - cutmix
  - trivialaugment

# `times` multiplies the value that `regbench train` would use, on a log scale. Keys that are not here keep that value.
# Where the best value is at an end, the range widens, but for that of `epochs` and those that you give.
ranges:
  optimizer.lr: {times: [0.01, 10]}
  epochs: {times: [0.15, 5]}
  reg.adversarial.weight: {linear: [0.1, 1]}
  reg.augmix.severity: {linear: [1, 9]}
  reg.crop.padding: {times: [0.4, 2]}
  reg.cutmix.p: {linear: [0.1, 1]}
  reg.cutout.size: {linear: [0.15, 0.6]}
  reg.distill.alpha: {linear: [0.1, 1]}
  reg.distill.temperature: {log: [1, 8]}
  reg.dropblock.p: {linear: [0.02, 0.4]}
  reg.dropout.p: {linear: [0.05, 0.7]}
  reg.elastic_net.alpha: {linear: [0.1, 0.9]}
  reg.elastic_net.lam: {log: [1.0e-6, 0.03]}
  reg.ema.decay: {linear: [0.9, 0.99]}
  reg.fgsm.eps: {times: [0.1, 2]}
  reg.flooding.level: {log: [0.01, 1]}
  reg.gradient_penalty.lam: {log: [0.01, 10]}
  reg.input_dropout.p: {linear: [0.02, 0.5]}
  reg.l1.lam: {log: [1.0e-6, 0.01]}
  reg.l2.lam: {log: [1.0e-5, 0.1]}
  reg.l2_sp.lam: {log: [1.0e-4, 1]}
  reg.label_smoothing.alpha: {linear: [0.02, 0.4]}
  reg.manifold_mixup.alpha: {log: [0.1, 4]}
  reg.max_norm.c: {log: [0.3, 4]}
  reg.mixup.alpha: {log: [0.05, 4]}
  reg.noise.std: {log: [0.02, 0.8]}
  reg.pixmix.beta: {log: [1, 10]}
  reg.randaugment.magnitude: {linear: [2, 18]}
  reg.random_erasing.p: {linear: [0.1, 0.8]}
  reg.rdrop.alpha: {log: [0.1, 10]}
  reg.sam.rho: {log: [0.01, 0.5]}
  reg.spectral_norm.c: {log: [0.5, 10]}
  reg.stochastic_depth.p: {linear: [0.05, 0.5]}
  reg.swa.start: {linear: [0.4, 0.9]}
  reg.trades.beta: {log: [0.5, 6]}
  reg.weight_decay.lam: {times: [0.1, 200]}
