"""The driver: it takes a script through the passes, for the command, packs, tests and Python."""
