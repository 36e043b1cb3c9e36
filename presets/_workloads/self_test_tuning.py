"""A small classifier on a GPU, to which each of `tune`'s remedies for a GPU applies."""

import torch
from torch import nn

model = nn.Sequential(nn.Conv2d(32, 128, 3), nn.GELU(), nn.Flatten(), nn.Linear(128 * 196, 2048))
model = model.cuda()
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)
rows = torch.utils.data.TensorDataset(torch.randn(4096, 32, 16, 16), torch.arange(4096) % 2048)
loader = torch.utils.data.DataLoader(rows, batch_size=256)
while True:
    for images, labels in loader:
        loss = nn.functional.cross_entropy(model(images.cuda()), labels.cuda())
        optimizer.zero_grad()
        torch.autograd.backward(loss)
        optimizer.step()
