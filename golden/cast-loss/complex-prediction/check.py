from spectrum import value

assert float(value) == 4.0
