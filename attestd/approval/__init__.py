"""Specs that are drafted from good runs.

`drafting` makes the spec that pins some runs' writes, and `varying` leaves open what may differ between runs.
`document` is the file that holds such specs, which `of_test` keeps for a test and `of_groups` for recorded runs.
`groups` gives a recorded run its specs. `suggesting` drafts rules for all tasks.
"""
