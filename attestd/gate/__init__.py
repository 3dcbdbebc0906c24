"""Reports and the merge gate."""
