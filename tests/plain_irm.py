"""The protocol of Arjovsky et al. (2019) in plain PyTorch, with nothing from invlab."""

import torch
from torch.nn import functional as F

PUBLISHED = {"steps": 501, "warmup": 190, "lr": 0.0004898536566546834, "lam": 91257.18613115903}


def train(model, x, y, env, *, steps, warmup, lr, lam, l2=0.00110794568):
    """Train `model` in place, with a forward pass and a dummy scale for each environment."""
    parts = [(x[env == e].flatten(1), y[env == e]) for e in env.unique()]
    optimizer = torch.optim.Adam(model.parameters(), lr=lr)
    for step in range(steps):
        weight = 1.0 if step < warmup else lam
        loss = l2 * sum(p.square().sum() for p in model.parameters())
        for images, labels in parts:
            scale = x.new_ones((), requires_grad=True)
            risk = F.binary_cross_entropy_with_logits(scale * model(images)[:, 0], labels)
            (slope,) = torch.autograd.grad(risk, scale, create_graph=True)
            loss = loss + (risk + weight * slope**2) / len(parts)
        optimizer.zero_grad()
        (loss / max(1.0, weight)).backward()
        optimizer.step()
