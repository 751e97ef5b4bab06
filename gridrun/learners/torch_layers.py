"""Trainable layers. The backward pass is written out, as autograd cannot go through `product`.

On unscaled expression, Adam's first steps silence most ReLU units: 94% of the first layer of
Eckhart's autoencoder, and three quarters of its last. A silent unit adds nothing to the next layer
and gets no gradient, so the wide layers leave such units out and learn what they would have anyway.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from gridrun.learners.dense import Layer
from gridrun.learners.torch_adam import ROWS_AT_ONCE, SleepingAdam
from gridrun.learners.torch_device import affine, product, to_device

# Below this many weights there is little to save. A GPU would have to stop for each look.
SLEEPING_FROM = 1_000_000
FIRST_LOOK = 4
# An input sleeps after this many rows without a signal. Waking it costs as much as a few steps.
QUIET_ROWS = 128
# oneDNN compiles a kernel for each shape, so products take in units by this many.
UNIT_STEP = 16


class Affine:
    """`X @ weights.T + bias`.

    Attributes
    ----------
    parameters, gradients : list of Tensor
        For the network's own Adam to step.
    state : list of Tensor
        What must be put back to have the layer as it was.
    """

    def __init__(self, weights: Tensor, bias: Tensor) -> None:
        self.weights, self.bias = weights, bias
        self.of_weights, self.of_bias = torch.empty_like(weights), torch.empty_like(bias)
        self.parameters, self.gradients = [weights, bias], [self.of_weights, self.of_bias]
        self.state = [weights, bias]

    @property
    def is_wide(self) -> bool:
        return self.weights.is_cpu and self.weights.numel() >= SLEEPING_FROM

    def forward(self, X: Tensor) -> Tensor:
        return affine(X, self.weights.T, self.bias)

    def learn(self, X: Tensor, slope: Tensor, to_input: bool) -> Tensor:
        """Take the loss's slope at the output. With `to_input`, return the slope at the input."""
        product(slope.T, X, out=self.of_weights)
        torch.sum(slope, 0, out=self.of_bias)
        return product(slope, self.weights) if to_input else slope

    def finish(self) -> Layer:
        return Layer(self.weights.numpy(force=True), self.bias.numpy(force=True))


class SleepingOutputs(Affine):
    """A first layer, before a ReLU. A unit that no row of `table` can reach sleeps for good."""

    def __init__(self, dense: Affine, table: Tensor, rate: float) -> None:
        super().__init__(dense.weights, dense.bias)
        self.adam, self.table = SleepingAdam(self.parameters, rate), table
        self.parameters, self.gradients = [], []
        self.state += [self.adam.units, self.adam.counter]

    def forward(self, X: Tensor) -> Tensor:
        units = _computed(self.adam)
        output = affine(X, self.weights[: len(units)].T, self.bias[: len(units)])
        return X.new_zeros(len(X), len(self.bias)).index_copy_(1, units, output)

    def learn(self, X: Tensor, slope: Tensor, to_input: bool) -> Tensor:
        assert not to_input
        own, n_awake = slope.index_select(1, _computed(self.adam)), self.adam.n_awake
        product(own.T, X, out=self.of_weights[: own.shape[1]])
        self.adam.step([self.of_weights[:n_awake], own[:, :n_awake].sum(0)])
        # A look reads the whole table, and most units go early or never: so at steps 4, 8, 16, ...
        if self.adam.steps >= FIRST_LOOK and self.adam.steps.bit_count() == 1:
            quiet = _zero_columns(own[:, :n_awake]).split(ROWS_AT_ONCE)
            self.adam.sleep(torch.cat([self._silent_for_good(rows) for rows in quiet]))
        return slope

    def _silent_for_good(self, rows: Tensor) -> Tensor:
        def silent(weights: Tensor, bias: Tensor) -> Tensor:
            return _zero_columns(torch.addmm(bias, self.table, weights.T).relu_())

        # Coasting is all but straight, so a unit that is silent at both ends is so all the way.
        rows = rows[silent(self.weights[rows], self.bias[rows])]
        return rows[silent(*self.adam.at_rest(rows))]

    def finish(self) -> Layer:
        # New lines may reach a sleeping unit, so it too must be as it was at the step that is kept.
        self.adam.finish_at(int(self.adam.counter))
        rows = self.adam.units.argsort()
        return Layer(self.weights[rows].numpy(), self.bias[rows].numpy())


class SleepingInputs(Affine):
    """A layer after a ReLU. An input sleeps while the rows that come by leave it at zero."""

    def __init__(self, dense: Affine, rate: float) -> None:
        super().__init__(dense.weights.T.contiguous(), dense.bias)
        self.adam = SleepingAdam([self.weights], rate)
        self.parameters, self.gradients, self.state = [self.bias], [self.of_bias], []
        self.loudest, self.n_rows = self.weights.new_zeros(len(self.weights)), 0

    def forward(self, X: Tensor) -> Tensor:
        heard = X.amax(0)[self.adam.units[self.adam.n_awake :]] > 0
        if heard.any():
            self.adam.wake(heard.nonzero()[:, 0] + self.adam.n_awake)
        units = _computed(self.adam)
        return affine(X.index_select(1, units), self.weights[: len(units)], self.bias)

    def learn(self, X: Tensor, slope: Tensor, to_input: bool) -> Tensor:
        units = _computed(self.adam)
        own = slice(len(units))
        at_input = torch.zeros_like(X).index_copy_(1, units, product(slope, self.weights[own].T))
        product(X.index_select(1, units).T, slope, out=self.of_weights[own])
        torch.sum(slope, 0, out=self.of_bias)
        self.adam.step([self.of_weights[: self.adam.n_awake]])
        self.loudest, self.n_rows = self.loudest.maximum(X.amax(0)), self.n_rows + len(X)
        if self.n_rows >= QUIET_ROWS:
            self.adam.sleep(_zero_columns(self.loudest[None, self.adam.awake_units]))
            self.loudest, self.n_rows = self.loudest.zero_(), 0
        return at_input

    def finish(self) -> Layer:
        raise NotImplementedError("It has no state to go back to, so it suits only a decoder.")


class Stack:
    """Trainable layers with ReLU between them, and after the last if `rectified`."""

    def __init__(self, layers: Sequence[Layer], device: torch.device, rectified: bool) -> None:
        self.parts = [Affine(*(to_device(array, device) for array in layer)) for layer in layers]
        self.n_rectified = len(layers) if rectified else len(layers) - 1
        self.device = device

    def sleep_as_encoder(self, table: Tensor, rate: float) -> None:
        """Skip silent units, given every row that the stack will be trained or validated on."""
        if self.n_rectified and self.parts[0].is_wide:
            self.parts[0] = SleepingOutputs(self.parts[0], table, rate)

    def sleep_as_decoder(self, rate: float) -> None:
        """Skip silent units, in a stack that only serves to train another."""
        self.parts[1:] = [SleepingInputs(p, rate) if p.is_wide else p for p in self.parts[1:]]

    def forward(self, X: Tensor) -> list[Tensor]:
        """`X`, then each layer's output."""
        values = [X]
        for depth, part in enumerate(self.parts):
            output = part.forward(values[-1])
            values.append(output.relu_() if depth < self.n_rectified else output)
        return values

    def learn(self, values: Sequence[Tensor], slope: Tensor, to_input: bool) -> Tensor:
        """Take the loss's slope at the output of the pass that gave `values`.

        With `to_input`, the result is the slope at the input.
        """
        for depth, part in reversed(list(enumerate(self.parts))):
            if depth < self.n_rectified:
                slope = torch.ops.aten.threshold_backward(slope, values[depth + 1], 0)
            slope = part.learn(values[depth], slope, to_input or depth > 0)
        return slope

    def finish(self) -> list[Layer]:
        """The trained layers. Call it once, as the last use of the stack."""
        return [part.finish() for part in self.parts]


def _computed(adam: SleepingAdam) -> Tensor:
    """The awake units, and a few that sleep and so change nothing."""
    return adam.units[: adam.n_awake + -adam.n_awake % UNIT_STEP]


def _zero_columns(values: Tensor) -> Tensor:
    return (values == 0).all(0).nonzero()[:, 0]
