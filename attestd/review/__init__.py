"""The code-review gate: keeps only what an AI reviewer can back up."""
