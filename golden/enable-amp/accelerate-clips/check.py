from amp_watch import run

assert run("clips.py").loss < 0.1
