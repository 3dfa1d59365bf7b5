# @package reg.sam
# Steps with the gradient at the worst weights nearby, which favours flat minima.
_target_: regbench.regularizers.course.SAM
rho: 0.05  # how near
