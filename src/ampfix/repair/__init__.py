"""Runs a program, mends the source where the run goes wrong, and repeats until `verify` passes."""
