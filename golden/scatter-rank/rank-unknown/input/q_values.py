def chosen(q_values, actions):
    return q_values.gather(1, actions)
