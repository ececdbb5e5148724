"""The command line: commands, terminal output and report formats."""
