"""Imports a framework once, then forks for each check, so that checks are quick and share no state.

Run as a script with the modules to import. Each line of input is a JSON list of a check, the folder
to run it in and a log file; each answer is one line with the check's exit status.
"""

import importlib
import json
import os
import runpy
import signal
import sys
import traceback

HERE = os.path.dirname(os.path.abspath(__file__))
TIME_LIMIT = 180


def run_check(check, folder, log):
    output = os.open(log, os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
    os.dup2(output, 1)
    os.dup2(output, 2)
    signal.alarm(TIME_LIMIT)
    os.chdir(folder)
    sys.path.insert(0, folder)
    sys.path.append(HERE)
    sys.argv = [check]
    try:
        runpy.run_path(check, run_name="__main__")
    except SystemExit as stop:
        return int(bool(stop.code))
    except BaseException:
        traceback.print_exc()
        return 1
    finally:
        sys.stdout.flush()
        sys.stderr.flush()
    return 0


def serve(modules):
    # Frameworks print as they load, so the answers get a descriptor of their own.
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    for name in modules:
        importlib.import_module(name)
    for line in sys.stdin:
        if (child := os.fork()) == 0:
            os._exit(run_check(*json.loads(line)))
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), file=answers, flush=True)


if __name__ == "__main__":
    serve(sys.argv[1:])
