"""A convolutional GAN with a gradient penalty, as it is usually written for PyTorch."""

import torch
from torch import nn


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.generator = nn.Sequential(
            nn.Unflatten(1, (3, 1, 1)),
            nn.ConvTranspose2d(3, 4, 4, bias=False),
            nn.BatchNorm2d(4),
            nn.ReLU(inplace=True),
            nn.ConvTranspose2d(4, 1, 4, 2, 1),
            nn.Tanh(),
        )
        self.critic = nn.Sequential(
            nn.Conv2d(1, 4, 4, 2, 1),
            nn.GroupNorm(2, 4),
            nn.LeakyReLU(0.2, inplace=True),
            nn.AdaptiveAvgPool2d(2),
            nn.Flatten(),
            nn.Linear(16, 1, bias=False),
        )


def penalty(critic, real, fake):
    alpha = torch.linspace(0.1, 0.9, real.size(0)).view(-1, 1, 1, 1).expand_as(real)
    mixed = (alpha * real + (1 - alpha) * fake).requires_grad_(True)
    (slopes,) = torch.autograd.grad(critic(mixed).sum(), [mixed], create_graph=True)
    return ((slopes.flatten(1).norm(dim=1) - 1) ** 2).mean()


def train(model):
    G, D = model.generator, model.critic
    opt_g = torch.optim.SGD(G.parameters(), lr=0.05, momentum=0.5)
    opt_d = torch.optim.Adam(D.parameters(), lr=0.01, betas=(0.5, 0.9))
    real = torch.sin(torch.arange(256).float()).view(4, 1, 8, 8)
    history = []
    for step in range(4):
        noise = torch.cos(torch.arange(12).float() * (step + 2)).view(4, 3)
        fake = G(noise)
        opt_d.zero_grad()
        loss_d = D(fake.detach()).mean() - D(real).mean() + 10 * penalty(D, real, fake.detach())
        loss_d.backward()
        opt_d.step()
        opt_g.zero_grad()
        loss_g = -D(fake).mean()
        loss_g.backward()
        opt_g.step()
        history += [loss_d.item(), loss_g.item()]
    return history
