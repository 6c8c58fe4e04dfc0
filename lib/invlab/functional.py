"""Every penalty and mask as a plain torch function, for a training loop of your own.

    import invlab.functional as IF

    scores = model(x)
    risks = IF.risks(scores, y, env, task="binary")
    loss = risks.mean() + lam * IF.irm_penalty(scores, y, env, task="binary", unbiased=True)

`task` is "binary", "multiclass" or "regression". `scores` is (n,) or (n, 1), or (n, C) for C
classes; for classes they are logits. `env` holds any integers, and an environment with no row
in the mini-batch is left out. Half precision is computed, and returned, in single precision.

Below, R_e is the mean loss ℓ in environment e, g_e its gradient in the weights, f a score, and
ℓ′ the loss's derivative in f.
"""

from collections.abc import Callable, Iterable
from typing import Literal, get_args

import torch
from torch import Tensor
from torch.nn import functional as F

Task = Literal["binary", "multiclass", "regression"]
Mean = Callable[[Tensor], Tensor]
"""From a value for each row to the mean value of each environment."""


# What a training loop calls.


def risks(scores: Tensor, y: Tensor, env: Tensor, task: Task) -> Tensor:
    """R_e, each environment's mean loss. Their mean is ERM's loss.

    Args:
        scores: The model's outputs, (n,), (n, 1) or (n, C).
        y: The targets, (n,).
        env: Each row's environment, (n,).
        task: `"binary"`, `"multiclass"` or `"regression"`.

    Returns:
        (E,), in increasing order of the environments' numbers.
    """
    scores, y = _checked(scores, y, task)
    mean, _ = _environments(env, scores)
    return mean(row_losses(scores, y, task))


def irm_penalty(
    scores: Tensor, y: Tensor, env: Tensor, task: Task, unbiased: bool = False
) -> Tensor:
    """IRMv1's mean_e (dR_e/d scale)², for a dummy scale on the scores (Arjovsky et al., 2019).

    It is zero when no environment would gain from rescaling the scores.

    Args:
        scores: The model's outputs, (n,), (n, 1) or (n, C).
        y: The targets, (n,).
        env: Each row's environment, (n,).
        task: `"binary"`, `"multiclass"` or `"regression"`.
        unbiased: Pass True on mini-batches, or the square also counts the batch's noise and shrinks
            the scores to remove it. That estimate can be negative, and it leaves out environments
            with a single row.

    Returns:
        The penalty, a scalar.
    """
    scores, y = _checked(scores, y, task)
    mean, counts = _environments(env, scores)
    slopes = scale_slopes(row_slopes(scores, y, task), scores)
    if not unbiased:
        return mean(slopes).square().mean()
    enough = counts > 1
    squares = unbiased_square(slopes, mean, counts.clamp(min=2))
    return (squares * enough).sum() / enough.sum().clamp(min=1)


def ib_penalty(scores: Tensor, env: Tensor) -> Tensor:
    """mean_e Var_e(f), which IB-IRM adds to IRMv1 in place of an entropy (Ahuja et al., 2021).

    Args:
        scores: The model's outputs, (n,), (n, 1) or (n, C).
        env: Each row's environment, (n,).

    Returns:
        The penalty, a scalar.
    """
    mean, _ = _environments(env, scores)
    return variance(_precise(scores), mean).mean()


def vrex_penalty(risks: Tensor) -> Tensor:
    """V-REx's mean_e (R_e − R̄)², the variance of the risks (Krueger et al., 2021).

    Args:
        risks: What `risks` returns, (E,).

    Returns:
        The penalty, a scalar.
    """
    return spread(risks) / len(risks)


def iga_penalty(risks: Tensor, parameters: Iterable[Tensor]) -> Tensor:
    """IGA's Σ_e ‖g_e − ḡ‖², where ḡ is the mean gradient (Koyama and Yamaguchi, 2020).

    Args:
        risks: What `risks` returns, (E,).
        parameters: The model's, as in `model.parameters()`.

    Returns:
        The penalty, a scalar.
    """
    _, gradients = _gradients(risks, parameters, differentiable=True)
    return spread(gradients).sum()


def group_dro_update(log_weights: Tensor, risks: Tensor, eta: Tensor | float) -> Tensor:
    """GroupDRO's step q_e ← q_e·exp(η·R_e), normalised (Sagawa et al., 2020).

    Start from zeros, and descend `(log_weights.exp() * risks).sum()`. The weights are kept as
    logarithms, because a large risk overflows the exponential.

    Args:
        log_weights: log q, (E,).
        risks: What `risks` returns, (E,).
        eta: η, the step size.

    Returns:
        The new `log_weights`.
    """
    if len(log_weights) != len(risks):
        raise ValueError("GroupDRO keeps a weight for each environment, so a batch needs them all.")
    return torch.log_softmax(log_weights.to(risks.device) + eta * risks.detach(), dim=0)


def and_mask_backward(risks: Tensor, parameters: Iterable[Tensor], tau: float) -> None:
    """In place of `risks.mean().backward()`: add to `.grad` only where `and_mask` passes.

    Args:
        risks: What `risks` returns, (E,).
        parameters: The model's, as in `model.parameters()`.
        tau: τ, the least agreement, from 0 to 1.
    """
    _masked_backward(risks, parameters, tau, and_mask)


def sand_mask_backward(risks: Tensor, parameters: Iterable[Tensor], tau: float, k: float) -> None:
    """`and_mask_backward` with the smooth `sand_mask`.

    Args:
        risks: What `risks` returns, (E,).
        parameters: The model's, as in `model.parameters()`.
        tau: τ, the least agreement, from 0 to 1.
        k: How steeply the mask rises above τ.
    """
    _masked_backward(risks, parameters, tau, lambda gradients, tau: sand_mask(gradients, tau, k))


def zin_penalty(scores: Tensor, y: Tensor, rho: Tensor, task: Task) -> Tensor:
    """Σ_k (mean_i ρ_ik·ℓ′_i·f_i)², the penalty of ZIN's code (Lin et al., 2022).

    The predictor descends the penalty, and the network that gives `rho` from side information
    ascends it.

    Args:
        scores: The model's outputs, (n,), (n, 1) or (n, C).
        y: The targets, (n,).
        rho: Each row's share in K soft environments, (n, K).
        task: `"binary"`, `"multiclass"` or `"regression"`.

    Returns:
        The penalty, a scalar.
    """
    scores, y = _checked(scores, y, task)
    if rho.ndim != 2 or len(rho) != len(y):
        raise ValueError(f"rho needs shape ({len(y)}, K), not {tuple(rho.shape)}.")
    return partition_penalty(scale_slopes(row_slopes(scores, y, task), scores), rho.T.to(scores))


def eiil_environments(scores: Tensor, y: Tensor, task: Task) -> Tensor:
    """EIIL's two environments (Creager et al., 2021).

    No other split has a larger `zin_penalty`, so the search in the authors' code is not needed.

    Args:
        scores: An ERM model's outputs, (n,), (n, 1) or (n, C).
        y: The targets, (n,).
        task: `"binary"`, `"multiclass"` or `"regression"`.

    Returns:
        (n,): 1 for a row whose loss would grow with the scale of its scores, and 0 otherwise.
    """
    scores, y = _checked(scores, y, task)
    return (scale_slopes(row_slopes(scores, y, task), scores) > 0).long()


# The formulas. The engine calls them on many models at once, so they allow further axes.


def row_losses(scores: Tensor, y: Tensor, task: Task) -> Tensor:
    """ℓ, the cross-entropy or squared error.

    Args:
        scores: (n, C, ...).
        y: The targets, (n, ...).
        task: `"binary"`, `"multiclass"` or `"regression"`.

    Returns:
        Each row's loss, (n, ...).
    """
    if task == "multiclass":
        return F.cross_entropy(scores, y.long(), reduction="none")
    if task == "binary":
        return F.softplus((1 - 2 * y) * scores.squeeze(1))
    return (scores.squeeze(1) - y).square()


def row_slopes(scores: Tensor, y: Tensor, task: Task) -> Tensor:
    """ℓ′, the derivative of `row_losses` in the scores.

    Args:
        scores: (n, C, ...).
        y: The targets, (n, ...).
        task: `"binary"`, `"multiclass"` or `"regression"`.

    Returns:
        The derivatives, in the shape of `scores`.
    """
    y = y.unsqueeze(1)
    if task == "multiclass":
        return scores.softmax(1).scatter_add(1, y.long(), scores.new_full((), -1).expand_as(y))
    if task == "binary":
        return logistic_slopes(scores, 1 - 2 * y)
    return 2 * (scores - y)


def logistic_slopes(scores: Tensor, signs: Tensor) -> Tensor:
    """`row_slopes` for two classes.

    Args:
        scores: The scores f.
        signs: 1 − 2y.

    Returns:
        ℓ′, in the shape of the scores.
    """
    # This is σ(f) − y, which as written would round to 0 for a confident, correct row.
    return signs * (signs * scores).sigmoid_()


def scale_slopes(slopes: Tensor, scores: Tensor) -> Tensor:
    """ℓ′·f: by the chain rule, the derivative of ℓ(scale·f) at scale 1.

    Args:
        slopes: What `row_slopes` returns.
        scores: (n, C, ...).

    Returns:
        Each row's derivative, (n, ...).
    """
    products = slopes * scores
    return products.sum(1) if scores.shape[1] > 1 else products.squeeze(1)


def partition_penalty(slopes: Tensor, rho: Tensor, rest: bool = False) -> Tensor:
    """The formula of `zin_penalty`.

    Args:
        slopes: What `scale_slopes` returns, (..., n).
        rho: Each row's share in K soft environments, (..., K, n).
        rest: Whether what `rho` leaves of each row is in one more environment.

    Returns:
        The penalties, (...).
    """
    sums = (rho * slopes.unsqueeze(-2)).sum(-1)
    if rest:
        sums = torch.cat([sums, slopes.sum(-1, keepdim=True) - sums.sum(-1, keepdim=True)], -1)
    return (sums / rho.shape[-1]).square().sum(-1)


def variance(values: Tensor, mean: Mean) -> Tensor:
    """The variance within the environments.

    Args:
        values: A value for each row.
        mean: Averages a value for each row within the environments.

    Returns:
        One for each environment.
    """
    return mean(values.square()) - mean(values).square()


def unbiased_square(values: Tensor, mean: Mean, counts: Tensor | int) -> Tensor:
    """The square of each environment's true mean, estimated from random rows of it.

    A sample mean's square is too large, on average, by the variance of that mean.

    Args:
        values: A value for each row.
        mean: Averages a value for each row within the environments.
        counts: How many rows each environment has among these.

    Returns:
        An estimate for each environment.
    """
    return mean(values).square() - variance(values, mean) / (counts - 1)


def spread(values: Tensor) -> Tensor:
    """Σ_e (v_e − v̄)².

    Args:
        values: v, (E, ...).

    Returns:
        The sums, (...).
    """
    return (values - values.mean(0)).square().sum(0)


def agreement(gradients: Tensor) -> Tensor:
    """|mean_e sign(g_e)|.

    Args:
        gradients: Each environment's gradient, (E, ...).

    Returns:
        For each weight, 1 if all have one sign, down to 0 for a tie.
    """
    return gradients.detach().sign().mean(0).abs()


def and_mask(gradients: Tensor, tau: Tensor | float) -> Tensor:
    """AND-mask's vote (Parascandolo et al., 2020).

    Args:
        gradients: Each environment's gradient, (E, ...).
        tau: τ, the least agreement, from 0 to 1.

    Returns:
        Whether each weight's `agreement` reaches τ.
    """
    # An agreement that equals τ must not fall below it by rounding.
    return agreement(gradients) >= tau - 2e-7


def sand_mask(gradients: Tensor, tau: Tensor | float, k: Tensor | float) -> Tensor:
    """max(0, tanh(k·(agreement − τ) / Var_e g_e)), over its mean (Shahtalebi et al., 2021).

    That mean is taken over the whole model, where the authors take one for each layer.

    Args:
        gradients: Each environment's gradient, (E, ...).
        tau: τ, the least agreement, from 0 to 1.
        k: How steeply the mask rises above τ.

    Returns:
        A factor for each weight's gradient.
    """
    noise = (spread(gradients) / max(1, len(gradients) - 1)).clamp(min=1e-30)
    mask = torch.tanh(k * (agreement(gradients) - tau) / noise).relu()
    return mask / (mask.mean(0) + 1e-10)


# Bookkeeping.


def _precise(values: Tensor) -> Tensor:
    return values.to(torch.promote_types(values.dtype, torch.float32))


def _checked(scores: Tensor, y: Tensor, task: Task) -> tuple[Tensor, Tensor]:
    """Scores (n, C) and targets (n,), or an error where broadcasting would hide a mistake."""
    if task not in get_args(Task):
        raise ValueError(f"task is {task!r}. Choose from: {', '.join(get_args(Task))}.")
    scores = _precise(scores.unsqueeze(1) if scores.ndim == 1 else scores)
    if scores.ndim != 2 or not len(scores) or (scores.shape[1] > 1) != (task == "multiclass"):
        raise ValueError(
            f"The scores have shape {tuple(scores.shape)}, but task {task!r} was given. Binary and "
            "regression tasks take (n,) or (n, 1), and 'multiclass' takes (n, C)."
        )
    y = _column(y, "y", scores).to(scores.dtype)
    classes = max(2, scores.shape[1])
    if task != "regression" and ((y < 0) | (y >= classes) | (y % 1 != 0)).any():
        raise ValueError(f"y must hold the numbers of classes, from 0 to {classes - 1}.")
    return scores, y


def _column(values: Tensor, name: str, scores: Tensor) -> Tensor:
    values = torch.as_tensor(values, device=scores.device)
    if values.shape not in ((len(scores),), (len(scores), 1)):
        raise ValueError(f"{name} needs shape ({len(scores)},), not {tuple(values.shape)}.")
    return values.flatten()


def _environments(env: Tensor, scores: Tensor) -> tuple[Mean, Tensor]:
    """How to average within the environments that are present, and their numbers of rows."""
    _, index, counts = _column(env, "env", scores).unique(return_inverse=True, return_counts=True)

    def mean(values: Tensor) -> Tensor:
        sums = values.new_zeros(len(counts), *values.shape[1:]).index_add(0, index, values)
        return sums / counts.view(-1, *[1] * (values.ndim - 1))

    return mean, counts


def _gradients(
    risks: Tensor, parameters: Iterable[Tensor], differentiable: bool
) -> tuple[list[Tensor], Tensor]:
    """The parameters that the risks depend on, and g_e in those, (E, P)."""
    if risks.ndim != 1:
        raise ValueError("risks needs one value for each environment. Do not take their mean.")
    trainable = [p for p in parameters if p.requires_grad]
    if not trainable:
        raise ValueError("No parameter is trainable. Pass `model.parameters()` anew at each step.")
    found = [
        torch.autograd.grad(risk, trainable, None, True, differentiable, allow_unused=True)
        for risk in risks
    ]
    used = [p for p, g in zip(trainable, found[0], strict=True) if g is not None]
    flat = [torch.cat([g.to_dense().flatten() for g in each if g is not None]) for each in found]
    return used, _precise(torch.stack(flat))


def _masked_backward(
    risks: Tensor, parameters: Iterable[Tensor], tau: float, mask: Callable[[Tensor, float], Tensor]
) -> None:
    if not 0 <= tau <= 1:
        raise ValueError(f"tau must lie between 0 and 1, not {tau}.")
    used, gradients = _gradients(risks, parameters, differentiable=False)
    parts = (gradients.mean(0) * mask(gradients, tau)).split([p.numel() for p in used])
    torch.autograd.backward(used, [g.view(p.shape).to(p) for g, p in zip(parts, used, strict=True)])
