# What `attest policy evaluate` lets through. A failed test always blocks.
layers:
  0: # every layer
    max_hard_fails: 0
# A check that could not run, such as a judge with no key, proves nothing.
not_evaluated: block
