"""Files as other tools write them: agents' logs, benchmarks' results and tracing exports.

`form` says what a format's module declares, and `catalog` lists them all. The command's own process recognises a
file and splits it into one record for each run (`traces.inputs`). A worker then reads each record (`traces.runs`).
"""
