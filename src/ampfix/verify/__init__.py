"""Runs a program before and after its migration, and compares the runs."""
