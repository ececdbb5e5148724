from pathlib import Path

import nets

stamps = [1_700_000_000 + n * n for n in range(4)]
Path("times.txt").write_text("\n".join(map(str, stamps)))
results = [run("times.txt") for run in (nets.by_gaps, nets.by_offsets, nets.by_batches)]
for result in (*results, nets.by_list([[stamp] for stamp in stamps])):
    assert len(result[:, 0].unique()) == len(result)
