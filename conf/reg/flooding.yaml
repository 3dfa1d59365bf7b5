# @package reg.flooding
# Keeps the train loss from falling below a level.
_target_: regbench.regularizers.course.Flooding
level: 0.1  # below it, a step goes uphill
