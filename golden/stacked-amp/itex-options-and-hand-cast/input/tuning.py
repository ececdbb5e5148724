import intel_extension_for_tensorflow as itex


def switch_on():
    options = itex.GraphOptions()
    options.auto_mixed_precision = itex.ON
    itex.set_config(itex.ConfigProto(graph_options=options))
