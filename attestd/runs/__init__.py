"""What a test runner needs beyond rows: a test's budget, trial verdicts, diagnostics, and the end of a run.

Nothing here keeps the state of a test. The client holds what the engine gave it and hands it back, so a restarted
engine, or the engine of the process that ends the run, knows as much as the one that did the work.
"""
