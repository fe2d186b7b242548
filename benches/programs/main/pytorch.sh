# shellcheck shell=sh
# Training with a TensorBoard log and a checkpoint. The change all but stops the learning.
from_conda
runs python train.py
has_file train.py << 'END'
import os, time, torch
from torch.utils.tensorboard import SummaryWriter

torch.manual_seed(1)
torch.set_num_threads(1)
x = torch.randn(256, 8)
y = x.sum(dim=1, keepdim=True)
model = torch.nn.Sequential(torch.nn.Linear(8, 16), torch.nn.Tanh(), torch.nn.Linear(16, 1))
rate = float(os.environ.get("RATE", 0.05))
with SummaryWriter() as writer:
    for epoch in range(5):
        start = time.time()
        for _ in range(20):
            model.zero_grad()
            loss = torch.nn.functional.mse_loss(model(x), y)
            loss.backward()
            for weights in model.parameters():
                weights.data -= rate * weights.grad
        writer.add_scalar("loss", loss.item(), epoch)
        print(f"epoch {epoch} loss {loss.item():.5f} ({time.time() - start:.3f}s)")
torch.save(model.state_dict(), "model.pt")
END
change_variable RATE=0.0005
figure() { awk '/^epoch/ { print $4 }' stdout; }
