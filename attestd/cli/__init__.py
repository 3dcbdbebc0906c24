"""The command line. Each command is one module with `main(arguments) -> exit code`."""
