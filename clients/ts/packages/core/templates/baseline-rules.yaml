# Against the baseline from main: a check that got worse, and a pass rate that fell by more than chance explains.
block_on_regression: true
regression: {}
# A check that is gone blocks too. To remove one on purpose, list it here as the gate names it, without any
# "(in 20 cases)". A test's id alone allows all of its checks to go.
# For example: ['tests/shop.test.ts > refunds: required_tools ["refund"]']
allow_removed: []
