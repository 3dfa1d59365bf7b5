# @package _global_
# A small network learns from a larger one, which is trained first; with both models' size and speed.
study:
  title: Distillation
  claim: A small student does better with a teacher's outputs than with the labels alone, at a fraction of the cost.
  teacher: [model=cnn, +reg=dropout, epochs=15]
  extras: [costs]

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model: mlp
      model.widths: "[64]"
      epochs: 40
      +reg: none,label_smoothing,distill
      seed: 0,1,2,3,4
