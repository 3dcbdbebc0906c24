"""The one boundary behind which work can be stopped. It knows nothing of what the work is.

Native code can be stopped only by ending its process, so a job (a function and its arguments) runs in a long-lived
worker process. While it runs, a thread of the parent watches the worker's memory and processor time, and kills it
when either runs out. Only processor time counts, so a busy machine or a queue for a worker stops nothing.

A job may divide its work into steps, with `steps.guard`. The worker notes the number of the present step in shared
memory. When it is killed or crashes, the parent reads that number and runs the job again in a new worker, which
uses a stand-in for that step's result. So a job must be safe to repeat, and take the same steps each time.

The steps share the job's time, and each may take half of what is left. Once one has run out of time, the steps after
it get only a short slice. Those that need more are postponed: they run after the others, on equal shares of the rest.

    job.py       what is sent to a worker and what comes back
    process.py   the parent's side of one worker: run, watch, stop, run again
    pool.py      many workers for many sessions
    launch.py    how a worker's process comes to be
    child.py     the worker's own main loop
    steps.py     the steps of a job, inside the worker
    calls.py     requests from an async job to its parent
"""
