"""The ZIN paper's schedule in plain PyTorch, one model at a time: what the engine must match."""

from itertools import pairwise

import torch
from torch import nn
from torch.nn import functional as F


def network(widths, start):
    """A ReLU network with the flat starting weights `start`."""
    layers = [part for shape in pairwise(widths) for part in (nn.Linear(*shape), nn.ReLU())]
    module = nn.Sequential(*layers[:-1])
    nn.utils.vector_to_parameters(start.clone(), module.parameters())
    return module


def flat(module):
    return nn.utils.parameters_to_vector(module.parameters()).detach()


def row_losses(task, scores, y):
    if task == "multiclass":
        return F.cross_entropy(scores, y.long(), reduction="none")
    loss = F.binary_cross_entropy_with_logits if task == "binary" else F.mse_loss
    return loss(scores[:, 0], y, reduction="none")


def probabilities(logits):
    """(n, K), from one logit for two environments or K logits for more."""
    if logits.shape[1] > 1:
        return logits.softmax(1)
    first = logits.sigmoid()
    return torch.cat([first, 1 - first], dim=1)


def train(
    model, data, rho, *, steps, warmup, lr=0.005, lam=1e4, adversary=(), ascent=0, weight=None,
    batches=None, unbiased=False,
):  # fmt: skip
    """Train `model` in place against the partition `rho(rows)`, (n, K).

    The `adversary`'s parameters ascend the penalty for the first `ascent` steps, and are constant
    afterwards. `weight` weighs the rows in the risk, and `batches` lists each step's rows.
    """
    optimizer = torch.optim.Adam(model.parameters(), lr=lr)
    opponent = torch.optim.Adam(adversary, lr=0.001, maximize=True) if ascent else None
    scale = data.x.new_ones((), requires_grad=True)
    for step in range(steps):
        rows = slice(None) if batches is None else batches[step]
        losses = row_losses(data.task, scale * model(data.x[rows]), data.y[rows])
        with torch.set_grad_enabled(step < ascent):
            shares = rho(rows)
        penalty = sum(
            torch.autograd.grad((share * losses).mean(), scale, create_graph=True)[0] ** 2
            for share in shares.T
        )
        if unbiased:
            # Within each environment, the mean product of two different rows' slopes.
            each = torch.ones(len(losses), 1, requires_grad=True)
            total = row_losses(data.task, each * model(data.x[rows]), data.y[rows]).sum()
            slopes = torch.autograd.grad(total, each, create_graph=True)[0][:, 0]
            groups = [slopes[share > 0] for share in shares.T]
            pairs = [torch.outer(g, g)[~torch.eye(len(g), dtype=torch.bool)] for g in groups]
            penalty = sum(products.mean() for products in pairs) / len(pairs) ** 2
        loss = (losses if weight is None else weight[rows] * losses).mean()
        loss = loss + 0.001 * sum(p.square().sum() for p in model.parameters())
        if step >= warmup:
            loss = (loss + lam * penalty) / (1 + lam)
        optimizer.zero_grad()
        loss.backward(inputs=list(model.parameters()), retain_graph=step < ascent)
        if step < ascent:
            opponent.zero_grad()
            penalty.backward(inputs=adversary)
            opponent.step()
        optimizer.step()


def zin(model, partition, data, *, warmup, **settings):
    """Train `model` and the network `partition` as the authors do."""
    z = (data.z - data.z.mean(0)) / data.z.std(0, correction=0)
    adversary = list(partition.parameters())

    def rho(rows):
        return probabilities(partition(z[rows]))

    train(model, data, rho, warmup=warmup, adversary=adversary, ascent=warmup, **settings)
