"""Runs a program, fixes the source where the run goes wrong, and repeats until `verify` passes."""
