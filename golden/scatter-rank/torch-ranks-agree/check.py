from picks import kept, tally, viewed

assert tally.sum() == 4
assert kept.equal(viewed)
