"""Instruments a program from inside the user's interpreter.

This package needs Python 3.9, and NumPy once a framework runs. `launch.py` loads it under another
name, so its imports are relative. It imports no framework: each is patched once the program has
imported it. It reads a plan and appends what it sees to a journal, one JSON object a line.
"""
