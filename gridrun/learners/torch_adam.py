"""Adam, for every parameter or only for the units that are awake."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

MEAN_DECAY, SQUARE_DECAY = 0.9, 0.999
# Keras's value; torch's is 1e-8.
ADAM_EPSILON = 1e-7
# Unused weights and their moments decay into denormal numbers, which many CPUs handle slowly.
# They are zeroed before they get there, as torch's own switch for this is global.
FLUSH_EVERY = 128
FLUSH_BELOW = 1e-24
# After this many steps without a gradient, a weight's momentum is below float32's precision.
COASTING_STEPS = 200
COASTING_TERMS = 4
# Most of a layer may fall asleep in one step, and coasting makes several copies of its rows.
ROWS_AT_ONCE = 64


class Adam:
    """The kernel behind `torch.optim.Adam(fused=True)`, called directly.

    That class takes longer to prepare a step than a small network takes to make one, and its first
    use imports torch's compiler. `penalty` times the sum of squared parameters joins the loss.
    """

    def __init__(self, parameters: Sequence[Tensor], rate: float, penalty: float = 0.0) -> None:
        self.parameters = list(parameters)
        self.rate, self.penalty = rate, penalty
        self.means = [torch.zeros_like(parameter) for parameter in parameters]
        self.squares = [torch.zeros_like(parameter) for parameter in parameters]
        self.steps = 0
        self.counter = parameters[0].new_zeros(())

    def step(self, gradients: Sequence[Tensor]) -> None:
        """Update the parameters in place. The gradients must be contiguous, as they are."""
        self.steps += 1
        counters = [self.counter.fill_(self.steps)] * len(self.parameters)
        torch._fused_adam_(
            self.parameters,
            list(gradients),
            self.means,
            self.squares,
            [],
            counters,
            lr=self.rate,
            beta1=MEAN_DECAY,
            beta2=SQUARE_DECAY,
            weight_decay=2 * self.penalty,
            eps=ADAM_EPSILON,
            amsgrad=False,
            maximize=False,
        )
        if self.steps % FLUSH_EVERY == 0 and self.counter.is_cpu:
            for values in self.parameters + self.means + self.squares:
                torch.hardshrink(values, FLUSH_BELOW, out=values)

    def keep(self, positions: Tensor) -> None:
        """Keep only these positions along the first axis of every parameter."""
        for tensors in (self.parameters, self.means, self.squares):
            tensors[:] = [tensor.index_select(0, positions) for tensor in tensors]


class SleepingAdam(Adam):
    """For parameters with a row for each unit, most of which get no gradient for long stretches.

    Without gradients, momentum carries a row along a path that is known in advance. So a row that
    falls asleep jumps to that path's end, and one that wakes goes back to where it would be by now.
    The awake rows are kept in front, and `parameters` are views of those.

    Attributes
    ----------
    whole : list of Tensor
        The parameters with all their rows.
    units : Tensor of shape (n_units,)
        The unit in each row.
    """

    def __init__(self, parameters: Sequence[Tensor], rate: float) -> None:
        super().__init__(parameters, rate)
        self.whole, self._means, self._squares = self.parameters, self.means, self.squares
        self.n_awake = len(parameters[0])
        self.units = torch.arange(self.n_awake)
        self._slept_at = torch.zeros_like(self.units)

    @property
    def awake_units(self) -> Tensor:
        return self.units[: self.n_awake]

    def at_rest(self, rows: Tensor) -> list[Tensor]:
        """Where awake rows of each parameter would end up without another gradient."""
        return [
            values[rows].sub_(self._coasting(means[rows], squares[rows]))
            for values, means, squares in zip(self.whole, self._means, self._squares, strict=True)
        ]

    def sleep(self, rows: Tensor) -> None:
        for some in rows.split(ROWS_AT_ONCE):
            for values, resting in zip(self.whole, self.at_rest(some), strict=True):
                values[some] = resting
        self._slept_at[rows] = self.steps
        self._move_across(rows, self.n_awake - len(rows))

    def wake(self, rows: Tensor) -> None:
        for some in rows.split(ROWS_AT_ONCE):
            self._catch_up(some)
        self._move_across(rows, self.n_awake + len(rows))

    def finish_at(self, steps: int) -> None:
        """End training, with the rows that were asleep after `steps` as they were then."""
        self.steps = steps
        asleep = (self._slept_at[self.n_awake :] <= steps).nonzero()[:, 0] + self.n_awake
        for some in asleep.split(ROWS_AT_ONCE):
            self._catch_up(some)

    def _catch_up(self, rows: Tensor) -> None:
        for values, means, squares in zip(self.whole, self._means, self._squares, strict=True):
            missed = (self.steps - self._slept_at[rows]).view(-1, *[1] * (values.ndim - 1))
            means[rows] = mean = torch.hardshrink(means[rows] * MEAN_DECAY**missed, FLUSH_BELOW)
            squares[rows] = square = squares[rows] * SQUARE_DECAY**missed
            values.index_add_(0, rows, self._coasting(mean, square))

    def _coasting(self, means: Tensor, squares: Tensor) -> Tensor:
        """The sum of all later steps, if no gradient comes."""
        roots, total = squares.sqrt(), torch.zeros_like(means)
        for weight, epsilon in _coasting_terms(self.steps):
            total.addcdiv_(means, roots + epsilon, value=self.rate * weight)
        return total

    def _move_across(self, rows: Tensor, n_awake: int) -> None:
        """Move the end of the awake rows to `n_awake`, so that just `rows` change sides."""
        passed = torch.arange(*sorted([self.n_awake, n_awake]))
        far, in_the_way = rows[~torch.isin(rows, passed)], passed[~torch.isin(passed, rows)]
        targets, sources = torch.cat([far, in_the_way]), torch.cat([in_the_way, far])
        for table in (*self.whole, *self._means, *self._squares, self.units, self._slept_at):
            table[targets] = table[sources]
        self.n_awake = n_awake
        self.parameters, self.means, self.squares = (
            [table[:n_awake] for table in tables]
            for tables in (self.whole, self._means, self._squares)
        )


@lru_cache
def _coasting_terms(steps: int) -> list[tuple[float, float]]:
    """Pairs (w, e) for which the sum of w m / (sqrt(v) + e) is that of all steps after `steps`.

    Each of those steps is such a term. Gauss's quadrature over log e lets a few stand for all.
    """
    ahead = np.arange(1, COASTING_STEPS)
    of_mean = MEAN_DECAY**ahead / (1 - MEAN_DECAY ** (steps + ahead))
    logs = np.log((1 - SQUARE_DECAY ** (steps + ahead)) / SQUARE_DECAY**ahead) / 2
    powers = np.vander(logs - logs[0], COASTING_TERMS, increasing=True)
    basis = np.linalg.qr(np.sqrt(of_mean)[:, np.newaxis] * powers).Q
    nodes, vectors = np.linalg.eigh(basis.T * logs @ basis)
    weights = of_mean.sum() * vectors[0] ** 2
    return list(zip(weights * np.exp(nodes), ADAM_EPSILON * np.exp(nodes), strict=True))
