# Here no process is forked from a warm one, and the cluster gets its 100,000 runs.
REAL_STARTS=1 FULL_SIZE=1 make test
