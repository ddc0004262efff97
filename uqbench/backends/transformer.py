"""A frozen transformer whose flat vector holds only a linear head and any adapters."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from functools import partial

import torch
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from uqbench.backends.flops import uncounted
from uqbench.backends.text_model import PAD, TextModel, by_length, identity_of, on_device
from uqbench.base.network import Head, Network
from uqbench.base.task import Rows

_MASK_PERIOD = 16
"""The number of tokens after which a dropout mask repeats, since texts vary in length."""
_KEPT_TOKENS = 2048
"""Above this many tokens in a step, over all draws, activations are checkpointed."""
_HEAD_PRIOR_STD, _HEAD_STEPS = 0.45, 60


class TransformerNetwork(Network):
    """`lora:NAME`, or a trained classifier from `hf:NAME`. Its own dropout is on only by masks."""

    takes_indices = reads_text = True
    default_draws = 10  # each may cost a pass through the whole model

    def __init__(
        self, name: str, model: TextModel, input_shape: Sequence[int], outputs: int
    ) -> None:
        self.name, self.input_shape, self.outputs = name, tuple(input_shape), outputs
        self._model, self.is_trained = model, model.head is not None
        self.resizable = not self.is_trained
        self._adapters = {k: v for k, v in model.named_parameters() if v.requires_grad}
        self.shapes = [tuple(adapter.shape) for adapter in self._adapters.values()]
        self.shapes += [(outputs, model.width), (outputs,)]
        self._head_start: Tensor | None = None
        if (head := model.head) is not None:
            bias = torch.zeros_like(head.weight[:, 0]) if head.bias is None else head.bias
            self._head_start = torch.cat([head.weight.flatten(), bias]).cpu()
        self._find_dropouts()

    def with_outputs(self, outputs: int) -> "TransformerNetwork":
        return TransformerNetwork(self.name, self._model, self.input_shape, outputs)

    def initial_weights(self, draws: int) -> Tensor:
        """Initialise as peft does: each adapter's first factor is random, its second zero."""
        weights = (2 * torch.rand(draws, self.size) - 1) * self.fan_in().rsqrt()
        for part, adapter in zip(self.unflatten(weights), self._adapters.values(), strict=False):
            part.mul_(bool(adapter.any()))
        if self._head_start is not None:
            weights[:, -len(self._head_start) :] = self._head_start
        return weights

    def fixed_start(self) -> Tensor:
        start = torch.zeros(self.size)
        if self._head_start is not None:
            start[-len(self._head_start) :] = self._head_start
        return start

    @property
    def head(self) -> Head:
        return self._linear_head()

    @property
    def frozen(self) -> dict[str, Tensor]:
        return identity_of(self._model)

    @property
    def needs_start(self) -> bool:
        return self._head_start is None

    def start_from(self, rows: Rows) -> None:
        """Fit the head to the frozen features by logistic regression, so that training is short."""
        model = on_device(self._model, rows.x.device)
        with torch.no_grad():
            features = by_length(lambda tokens, mask, _: model(tokens, mask), rows.x)
        weight, bias = (features.new_zeros(shape).requires_grad_() for shape in self.shapes[-2:])
        optimizer = torch.optim.LBFGS(
            [weight, bias],
            max_iter=_HEAD_STEPS,
            history_size=10,
            line_search_fn="strong_wolfe",
        )

        def loss() -> Tensor:
            optimizer.zero_grad()
            penalty = (weight.square().sum() / _HEAD_PRIOR_STD**2 + bias.square().sum()) / 2
            outputs = functional.linear(features, weight, bias)
            value = functional.cross_entropy(outputs, rows.y) + penalty / len(rows)
            value.backward()
            return value.detach()

        optimizer.step(loss)
        self._head_start = torch.cat([weight.flatten(), bias]).detach().cpu()

    def state(self) -> dict[str, Tensor]:
        return {} if self.is_trained or self._head_start is None else {"start": self._head_start}

    def load_state(self, tensors: Mapping[str, Tensor]) -> None:
        self._head_start = tensors.get("start", self._head_start)

    def paired(self, weights: Tensor, x: Tensor, masks: Sequence[Tensor] = ()) -> Tensor:
        return self._paired_with_features(weights, x, masks)[..., : self.outputs]

    def layer_by_layer(self, weights: Tensor, x: Tensor) -> Tensor:
        *adapters, weight, bias = self.unflatten(weights)
        tokens = x[:, : int((x != PAD).sum(1).max())].long()
        on_device(self._model, x.device)
        return functional.linear(
            self._features(adapters, (), tokens, tokens != PAD, None), weight, bias
        )

    def _paired_with_features(self, weights: Tensor, x: Tensor, masks: Sequence[Tensor]) -> Tensor:
        *_, weight, bias = self.unflatten(weights)
        features = self._paired_features(weights, x, masks)
        return torch.cat([features @ weight.mT + bias[:, None], features], -1)

    def _paired_features(self, weights: Tensor, x: Tensor, masks: Sequence[Tensor]) -> Tensor:
        """Draws that differ only in their heads share one pass."""
        on_device(self._model, x.device)
        adapters = self.unflatten(weights)[:-2]
        passes = max(len(tensor) for tensor in (x, *adapters, *masks))
        tokens = passes * int((x != PAD).sum()) // len(x)
        run = self._features
        if tokens > _KEPT_TOKENS and adapters and weights.requires_grad and torch.is_grad_enabled():
            run = partial(checkpoint, run, use_reentrant=False)
        features = []
        for draw in range(passes):
            own, own_masks = ([t[draw % len(t)] for t in group] for group in (adapters, masks))
            features.append(by_length(partial(run, own, own_masks), x[draw % len(x)]))
        return torch.stack(features).expand(max(passes, len(weights)), -1, -1)

    def _features(
        self,
        adapters: Sequence[Tensor],
        masks: Sequence[Tensor],
        tokens: Tensor,
        is_token: Tensor,
        rows: Tensor | None,
    ) -> Tensor:
        """One draw's features of one block of rows."""
        waiting = (mask if len(mask) == 1 else mask[rows] for mask in masks)

        def masked(_: nn.Module, __: object, h: Tensor) -> Tensor:
            mask = next(waiting)
            if h.ndim == 3:
                mask = mask[:, torch.arange(h.shape[1], device=h.device) % _MASK_PERIOD]
            return h * mask

        with ExitStack() as hooks:
            for dropout in self._dropouts if masks else ():
                hooks.enter_context(dropout.register_forward_hook(masked))
            by_name = dict(zip(self._adapters, adapters, strict=True))
            features: Tensor = functional_call(
                self._model, by_name, (tokens, is_token), tie_weights=False
            )
        return features

    def _find_dropouts(self) -> None:
        """Masks stand at the model's dropout layers, apart from those on attention weights."""
        calls: list[tuple[nn.Dropout, torch.Size]] = []
        tokens = next(self._model.parameters()).new_zeros(1, 2, dtype=torch.long)
        with ExitStack() as hooks, torch.no_grad(), uncounted():
            for part in self._model.modules():
                if isinstance(part, nn.Dropout) and part.p:
                    hook = part.register_forward_hook(lambda m, _, h: calls.append((m, h.shape)))
                    hooks.enter_context(hook)
            self._model(tokens, tokens == 0)
        others = {part for part, shape in calls if shape[:-1] not in ((1,), (1, 2))}
        calls = [(part, shape) for part, shape in calls if part not in others]
        self._dropouts = {part for part, _ in calls}
        self.dropout_rates = [part.p for part, _ in calls]
        self.hidden_shapes = [(*[_MASK_PERIOD] * (len(s) - 2), s[-1]) for _, s in calls]
