# Against the baseline from main: a check that got worse, and a pass rate that fell by more than chance explains.
block_on_regression: true
regression: {}
# A check that is gone blocks too. To remove one on purpose, list the id that the gate prints.
allow_removed: []
