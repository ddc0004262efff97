"""Pretrained transformers for text: frozen as `hf:NAME`, or with LoRA adapters as `lora:NAME`.

LoRA (Hu et al., 2022) adds a trained product of rank 8 to each linear layer of the frozen model.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from uqbench import InputError, Problem

from . import _hub, _text_defaults

revision = 1
NAMES = ("hf:NAME", "lora:NAME")
RANK, MOST_TOKENS = 8, 512


def text(name: str) -> Callable[[bool], nn.Module] | None:
    """The function takes whether to load the model as a trained classifier."""
    family, _, source = name.partition(":")
    return partial(_current, family, source) if family in ("hf", "lora") and source else None


def pinned(name: str) -> str:
    family, _, source = name.partition(":")
    return f"{family}:{_hub.pinned(source)}"


def presets(method: str, problem: Problem) -> Mapping[str, object]:
    if problem.network.is_trained:
        return {}
    choose = _text_defaults.frozen if problem.network.has_encoder else _text_defaults.lora
    return choose(problem).get(method, {})


class Transformer(nn.Module):
    """From tokens to features. It follows `TextModel` in uqbench/backends/text_model.py."""

    def __init__(self, model: Any, tokenizer: Any) -> None:
        super().__init__()
        self.model, self.tokenizer, config = model, tokenizer, model.config
        self.checksum = _hub.checksum(model, tokenizer)
        self.pad_token = getattr(config, "pad_token_id", None) or 0
        positions = getattr(config, "max_position_embeddings", MOST_TOKENS)
        self.most_tokens = min(tokenizer.model_max_length, positions, MOST_TOKENS)

    def tokenize(self, texts: Sequence[str], limit: int) -> list[list[int]]:
        tokens = self.tokenizer(list(texts), truncation=True, max_length=limit)["input_ids"]
        return [row or [self.pad_token] for row in tokens]

    def run(self, tokens: Tensor, mask: Tensor) -> Any:
        return self.model(input_ids=tokens.where(mask, self.pad_token), attention_mask=mask.long())


class Encoder(Transformer):
    """The mean of the tokens' last hidden states, scaled to a root mean square of 1."""

    labels, head = (), None

    def __init__(self, model: Any, tokenizer: Any, adapts: bool) -> None:
        super().__init__(model, tokenizer)
        self.width = model.config.hidden_size
        if adapts:
            import peft

            config = peft.LoraConfig(r=RANK, lora_alpha=2 * RANK, target_modules="all-linear")
            peft.inject_adapter_in_model(config, model)

    def forward(self, tokens: Tensor, mask: Tensor) -> Tensor:
        states = self.run(tokens, mask).last_hidden_state
        features: Tensor = functional.normalize((states * mask[..., None]).sum(1)) * self.width**0.5
        return features


class Classifier(Transformer):
    """A sequence classifier with its last layer set apart, so that it returns the features."""

    def __init__(self, model: Any, tokenizer: Any) -> None:
        super().__init__(model, tokenizer)
        config = model.config
        if config.problem_type == "multi_label_classification":
            raise InputError("it gives each text several labels, and uqbench scores one")
        *_, (name, head) = (part for part in model.named_modules() if type(part[1]) is nn.Linear)
        model.set_submodule(name, nn.Identity())
        self.head, self.width = head, head.in_features
        self.labels = tuple(str(config.id2label[label]) for label in range(head.out_features))

    def forward(self, tokens: Tensor, mask: Tensor) -> Tensor:
        features: Tensor = self.run(tokens, mask).logits
        return features


def _current(family: str, source: str, trained: bool) -> nn.Module:
    """A folder is loaded again once any of its files has changed."""
    if trained and family == "lora":
        raise InputError(f"lora: trains new adapters; to score a classifier, name it hf:{source}")
    folder = _hub.folder_of(source)
    files = sorted(folder.resolve().iterdir()) if folder else []
    return _load(family, source, trained, tuple((f, f.stat().st_mtime_ns) for f in files))


@lru_cache(maxsize=2)
def _load(family: str, source: str, trained: bool, files: object) -> nn.Module:
    """Once for each process: every fit and every draw shares the frozen weights."""
    with _hub.loading(source), torch.random.fork_rng(devices=[]), torch.device("cpu"):
        model, tokenizer = _hub.load(source, trained)
        if trained:
            return Classifier(model, tokenizer).eval()
        return Encoder(model, tokenizer, adapts=family == "lora").eval()
