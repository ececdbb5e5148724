import torch
import torch.nn as nn
from engine import USE_AMP, run_epoch

def main():
    dev = torch.device("cpu")
    net = nn.Sequential(nn.Linear(4, 16), nn.Tanh(), nn.Linear(16, 1)).to(dev)
    opt = torch.optim.Adam(net.parameters(), 0.02)
    scaler = torch.amp.GradScaler(dev.type, enabled=USE_AMP)
    data = [(x, x[:, :1]) for x in torch.randn(10, 8, 4)]
    for epoch in range(6):
        score = run_epoch(net, opt, data, dev, scaler=scaler)
    torch.save({"net": net.state_dict(), "scaler": scaler.state_dict(), "opt": opt.state_dict()}, "last.pt")
    print(score)

if __name__ == "__main__":
    main()
