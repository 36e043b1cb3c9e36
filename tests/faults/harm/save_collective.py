import torch
import torch.distributed as dist

model = torch.nn.Linear(4, 4)
model.sync = dist.all_reduce
for _ in range(20):
    model(torch.ones(4)).sum().backward()
torch.save(model, "whole.pt")
print("saved")
