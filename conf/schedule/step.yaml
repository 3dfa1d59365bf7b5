# Multiplies the learning rate by gamma at each milestone.
_target_: regbench.optim.schedules.Step
warmup: 0.0  # share of the steps
milestones: [0.5, 0.75]  # shares of the steps
gamma: 0.1  # the factor
