import os
import threading

import amp_watch
import torch

from ampfix.verify.probe.cuda import standin

standin.install()


def in_a_thread(wrapper, *inputs):
    """As `parallel_apply` does: the thread is told only whether autocast is on."""
    enabled, results = torch.is_autocast_enabled("cuda"), []

    def work():
        with torch.autocast("cuda", enabled=enabled):
            seen.append(wrapper.module(*inputs))
            results.append(torch.get_autocast_dtype("cuda"))

    thread = threading.Thread(target=work)
    thread.start()
    thread.join()
    assert results == [torch.bfloat16], results
    return wrapper.module(*inputs)


seen = []
torch.nn.DataParallel.forward = in_a_thread
assert amp_watch.run("replicas.py").dtypes == {"bfloat16"} and seen

recurrent, forward = set(), torch.nn.LSTM.forward
torch.nn.LSTM.forward = lambda *a: recurrent.add(torch.is_autocast_enabled("cuda")) or forward(*a)
assert amp_watch.run("recurrent.py").dtypes == {"bfloat16"} and recurrent == {False}

asked, is_available = [], torch.cuda.is_available
torch.cuda.is_available = lambda: asked.append(os.environ["CUDA_VISIBLE_DEVICES"]) or is_available()
assert amp_watch.run("late.py", "3").dtypes == {"bfloat16"} and set(asked) == {"3"}

torch.cuda.is_bf16_supported = lambda including_emulation=True: including_emulation
assert amp_watch.run("late.py", "3").dtypes == amp_watch.run("recurrent.py").dtypes == {"float32"}
