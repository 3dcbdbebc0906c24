# What `attest policy evaluate` lets through. A failed test always blocks.
layers:
  0: { max_hard_fails: 0 } # 0 is every layer
not_evaluated: warn # or block
