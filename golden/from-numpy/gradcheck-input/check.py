from sine_gradient import agrees

assert agrees
