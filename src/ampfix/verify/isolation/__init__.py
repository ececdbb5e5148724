"""Keeps a run from changing the user's files.

The program runs in a mirror (`probe/mirror.py`), which takes its writes. The system's sandbox
refuses each write that is not redirected there. Nothing is ever saved and put back.
"""
