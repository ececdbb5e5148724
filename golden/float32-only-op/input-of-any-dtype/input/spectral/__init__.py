import torch


class Spectrum(torch.nn.Module):
    def forward(self, x):
        return torch.fft.fft(x)
