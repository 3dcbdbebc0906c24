"""`attestd mcp`: the commands' work as tools for a coding agent. No tool writes, calls a model or leaves the root.

The server only passes messages. Each call is one job in a worker, which validates the arguments, reads the files,
does the work and fits the reply to a model's context. So whatever runs away, only that call ends.

    command.py   the command line
    server.py    the MCP SDK's side: time limits, and calls at once
    catalog.py   every tool, and the job that runs one
    shared.py    the little that the server and the tools both import
    project.py   the root, and the runs in its files
    replies.py   what happens to every reply: secrets out, recorded text marked, size bounded

The tools are in `runs`, `contracts` and `failures`. A function's docstring is what the model reads about it.
"""
