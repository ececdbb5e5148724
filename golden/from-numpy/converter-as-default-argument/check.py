import agent

assert agent.play().shape == (1, 3)
