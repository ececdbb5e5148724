import gains

assert gains.converted_by_helper()[0] == gains.read_by_helper()[0] == 2
