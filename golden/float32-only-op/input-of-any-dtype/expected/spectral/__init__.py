import torch


class Spectrum(torch.nn.Module):
    def forward(self, x):
        return torch.fft.fft(x.to(torch.promote_types(x.dtype, torch.float32)))
