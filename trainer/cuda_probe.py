"""`python -m spred_reid.trainer.cuda_probe` takes one tiny training step on the GPU.

It has a process of its own because a broken driver can abort the process that calls it.
"""

import torch

if __name__ == "__main__":
    layers = torch.nn.Sequential(torch.nn.Conv2d(3, 4, 2), torch.nn.Linear(3, 2)).cuda()
    loss = layers(torch.rand(2, 3, 4, 4, device="cuda")).square().sum()
    loss.backward()
    loss.item()  # CUDA reports a failed kernel only once its result is read.
