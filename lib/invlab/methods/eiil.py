"""Environment inference for invariant learning (Creager et al., 2021): a partition of the rows."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from invlab import functional as IF
from invlab.engine import Adam, Batch, Rows
from invlab.methods.annealed import IRM
from invlab.methods.collapse import Checked, checked, undivided
from invlab.methods.partition import two_environments
from invlab.methods.zin_gradient import Adversarial


class EIIL(IRM):
    """Split the rows by the sign of ℓ′·f under ERM, then run IRM afresh on the two parts.

    No weighting of the rows has a larger penalty than that split, so nothing is searched. The
    first stage takes as many steps as the warm-up, on top of the `steps` of the second.
    """

    name, label, color = "eiil", "EIIL (two-stage)", "#DDCC77"

    def train(self, batch: Batch, steps: int, record: Sequence[int]) -> Checked:
        pooled = batch.pooled()
        optimizer = Adam(pooled.initial(), self.lr, self.decay)
        erm = pooled.descend(lambda stats: stats.grad(), optimizer, round(self.warmup * steps))
        rows, split, seeds, alone = pooled.rows, [], [], []
        for b, scores in enumerate(erm.model.scores(erm.weights, rows.x, rows.outputs)):
            s = b // batch.trials
            env = IF.eiil_environments(scores.T, rows.y[s], rows.task)
            alone.append(bool(env.min() == env.max()))
            if alone[-1]:  # ERM leaves one part empty, so any two halves will do.
                env = torch.arange(len(env)) % 2
            split.append(replace(batch.data[s], env=env))
            seeds.append(batch.seeds[s])
        # Each model has environments of its own, so each becomes a data set with one trial.
        fit = self.descend(replace(batch, data=split, seeds=seeds, trials=1), steps, record)
        history = {step: replace(past, trials=batch.trials) for step, past in fit.history.items()}
        fit = replace(fit, trials=batch.trials, history=history)
        cause = (
            "It splits the rows by ERM's mistakes, and found them all alike. If ERM fits every "
            "row, try a shorter warmup, a larger decay or a smaller model."
        )
        return checked(self, fit, batch, torch.tensor(alone), cause)


class JointEIIL(Adversarial):
    """The variant behind the ZIN paper's tables.

    Every row has a logit of its own, which ascends the penalty of the live model throughout.
    """

    name, label, color = "eiil-joint", "EIIL (joint)", "#CC6677"

    def train(self, batch: Batch, steps: int, record: Sequence[int]) -> Checked:
        batch = batch.pooled()
        n = batch.rows.y.shape[1]
        starts = [torch.randn(n, generator=torch.Generator().manual_seed(s)) for s in batch.seeds]
        # The optimiser wants (n, B). Transposing leaves each model's logits together in memory.
        logits = torch.stack(starts).repeat_interleave(batch.trials, dim=0).to(batch.rows.x).T
        logits.requires_grad_()

        def rho(rows: Rows) -> Tensor:
            own = logits.T
            if rows.drawn is not None:
                own = own.gather(1, rows.drawn.repeat_interleave(batch.trials, dim=0))
            return own.unsqueeze(1).sigmoid()

        fit = self.anneal(batch, self.contest(batch, rho, logits, freeze=False), steps, record)
        cause = "Every row's logit went the same way. Try centred=True."
        return checked(self, fit, batch, undivided(two_environments(rho(batch.rows))), cause)
