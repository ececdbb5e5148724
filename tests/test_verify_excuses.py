"""Which late crashes are put down to the shortened training."""

import pytest
from verify_support import encoded, need, verifier, write

TRAINS = """
    import torch
    model, losses = torch.nn.Linear(1, 1), []
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for _ in range(50):
        model(torch.ones(1)).sum().backward()
        optimizer.step()
        losses.append(0)
    best = max(losses[:1])
    print(losses[40])
"""


@pytest.mark.frameworks
def test_a_late_crash_is_excused_only_if_the_unedited_program_has_it(tmp_path):
    need("torch")
    write(tmp_path, {"train.py": TRAINS})
    with verifier(tmp_path, "train.py", steps=2) as opened:
        spoilt = opened.reference(encoded({"train.py": TRAINS.replace("[:1]", "[:0]")}))
        harmless = opened.reference(encoded({"train.py": TRAINS.replace("[:1]", "[:2]")}))
    assert spoilt.is_broken and spoilt.run.crash.is_after_cut
    assert not harmless.is_broken and harmless.unfiltered.crash.type == "IndexError"
    assert opened.is_broken_by_edits(spoilt) and not opened.is_broken_by_edits(harmless)
