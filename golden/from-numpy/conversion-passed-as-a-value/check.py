import feed

assert [result.shape for result in feed.run()] == [(3, 1)] * 3
