"""The plain loop: one model at a time, with autograd and `torch.optim`.

It is written from the methods' equations and shares no code with the library. The tests compare
the engine with it step for step, and the benchmarks time the engine against it.
"""

import torch
from torch import nn
from torch.nn import functional as F

LOSSES = {
    "binary": lambda f, y: F.binary_cross_entropy_with_logits(f.squeeze(1), y),
    "multiclass": lambda f, y: F.cross_entropy(f, y.long()),
    "regression": lambda f, y: F.mse_loss(f.squeeze(1), y),
}


def train(method, data, start, steps, *, net=None, lr, decay, **h):
    """The flat weights after each step."""
    net = net or nn.Linear(data.x.shape[1], data.outputs)
    net, loss = net.to(data.x), LOSSES[data.task]
    params = list(net.parameters())
    nn.utils.vector_to_parameters(start.to(data.x).clone(), params)
    plain = method in ("erm-descent", "and-mask-aubin")
    optimizer = (torch.optim.SGD if plain else torch.optim.Adam)(params, lr=lr, weight_decay=decay)
    envs = [(data.x[data.env == e], data.y[data.env == e]) for e in range(data.n_envs)]
    if method == "and-mask-per-example":
        envs = list(zip(data.x.split(1), data.y.split(1), strict=True))
    scale = data.x.new_ones((), requires_grad=True)
    shift = data.x.new_zeros(data.outputs, requires_grad=True)
    q = torch.ones(len(envs), device=data.x.device)
    path = []

    def flat_gradient(risk, keep=False):
        return torch.cat(
            [g.flatten() for g in torch.autograd.grad(risk, params, create_graph=keep)]
        )

    for step in range(steps):
        optimizer.zero_grad()
        scores = [net(x) for x, _ in envs]
        outputs = [f * scale + shift for f in scores] if "irm" in method else scores
        risks = [loss(f, y) for f, (_, y) in zip(outputs, envs, strict=True)]
        if "mask" in method:
            update = _masked(method, torch.stack([flat_gradient(r) for r in risks]), h)
            for p, part in zip(params, update.split([p.numel() for p in params]), strict=True):
                p.grad = part.view_as(p)
        else:
            objective = sum(risks) / len(risks)
            if "irm" in method:
                slopes = [torch.autograd.grad(r, (scale, shift), create_graph=True) for r in risks]
                penalty = sum(a**2 + b.square().sum() for a, b in slopes)
                objective = (1 - h["lam"]) * objective + h["lam"] * penalty
            if method == "ib-irm":
                spread = sum(f.var(0, correction=0).mean() for f in scores) / len(scores)
                objective = objective + h["gamma"] * spread
            if method == "iga":
                g = torch.stack([flat_gradient(r, keep=True) for r in risks])
                objective = objective + h["lam"] * (g - g.mean(0)).square().sum()
            if method == "v-rex" and step >= steps / 10:
                objective = objective + h["beta"] * torch.stack(risks).var(correction=0)
            if method == "group-dro":
                q = q * torch.exp(h["eta"] * torch.stack(risks).detach())
                q = q / q.sum()
                objective = (q * torch.stack(risks)).sum()
            objective.backward()
        optimizer.step()
        path.append(nn.utils.parameters_to_vector(params).detach())
    return torch.stack(path)


def _masked(method, g, h):
    votes = g.sign().sum(0).abs() / len(g)
    if method == "sand-mask":
        mask = torch.tanh(h["k"] * (votes - h["tau"]) / g.var(0)).clamp(min=0)
        return g.mean(0) * mask / (mask.mean() + 1e-10)
    if method == "and-mask-aubin":
        return torch.cat([F.normalize(g[:, :-1], dim=1), g[:, -1:]], 1).mean(0) * (votes > h["tau"])
    return g.mean(0) * (votes >= h["tau"])
