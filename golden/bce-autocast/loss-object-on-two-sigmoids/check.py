import torch
from torch._subclasses.fake_tensor import FakeTensorMode

import net

# Fake CUDA tensors follow CUDA's autocast policy with no GPU.
torch.cuda.amp.common.amp_definitely_not_available = lambda: False
torch.cuda.is_available = lambda: True
with FakeTensorMode():
    x = torch.randn(4, 3, device="cuda")
    loss, _ = net.critic_loss(lambda rows: rows @ torch.randn(3, 1, device="cuda"), x, x)
    assert loss.dtype == torch.float32

critic, (real, fake) = torch.nn.Linear(3, 1), torch.randn(2, 4, 3)
wanted = -critic(real).sigmoid().log().sum() - (1 - critic(fake).sigmoid()).log().sum()
torch.testing.assert_close(net.critic_loss(critic, real, fake)[0], wanted, atol=0.1, rtol=0)
