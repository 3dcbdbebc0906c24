"""The mutation score: plant one fault at a time in a copy of a good run, and count how many the run's specs catch.

`subjects` holds the runs with their specs. `call_faults`, `speech_faults` and `world_faults` make the mutants.
`judging` tries the specs on them, through `core`. `scoring` does that for many runs, and `text` lays the result out.
"""
