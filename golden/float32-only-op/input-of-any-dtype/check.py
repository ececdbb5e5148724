import torch
from spectral import Spectrum

for layer in (Spectrum(), torch.fx.symbolic_trace(Spectrum()), torch.jit.script(Spectrum())):
    assert layer(torch.ones(3, dtype=torch.bfloat16)).dtype == torch.complex64
    assert layer(torch.ones(3, dtype=torch.float64)).dtype == torch.complex128
    assert layer(torch.ones(3) * 1j)[0] == 3j
