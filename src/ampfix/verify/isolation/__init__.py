"""Keeps a run from changing the user's files.

The program runs in a mirror (`probe/mirror.py`), which receives its writes. The system's sandbox
refuses any write that is not redirected there. So no file ever has to be backed up or restored.
"""
