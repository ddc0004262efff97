"""Loads a model of transformers from the hub or a folder, and runs none of its code."""

import hashlib
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from uqbench import InputError


def pinned(source: str) -> str:
    """`NAME@COMMIT` for a repository's `NAME` or `NAME@REVISION`. A folder stays as it is."""
    if folder_of(source) or re.search(r"@[0-9a-f]{40}$", source):
        return source
    repository, _, revision = source.partition("@")
    with loading(source):
        from huggingface_hub import hf_hub_download

        try:
            config = hf_hub_download(repository, "config.json", revision=revision or None)
        except OSError as error:
            raise OSError(
                "it is no folder, and the hub did not serve it; check the name, any access token "
                f"and the connection ({type(error).__name__})"
            ) from error
    return f"{repository}@{Path(config).parent.name}"  # the cache has a folder for each commit


def folder_of(source: str) -> Path | None:
    folder = Path(source).expanduser()
    if not folder.is_dir() and source.startswith((".", "/", "~")):
        raise InputError(f"the model's folder {source} does not exist")
    return folder if folder.is_dir() else None


def load(source: str, classifies: bool) -> tuple[Any, Any]:
    """The frozen model and its tokenizer: a sequence classifier, or else a bare encoder."""
    repository, _, revision = source.partition("@")
    place = str(folder_of(source) or repository)
    options: dict[str, Any] = {"revision": revision or None, "trust_remote_code": False}
    with _quietly():
        from transformers import AutoModel, AutoModelForSequenceClassification, AutoTokenizer

        kind: Any = AutoModelForSequenceClassification if classifies else AutoModel
        model, report = kind.from_pretrained(
            place, dtype=torch.float32, output_loading_info=True, **options
        )
        tokenizer = AutoTokenizer.from_pretrained(place, **options)
    missing = sorted(report["missing_keys"])
    if not classifies:
        missing = [name for name in missing if not name.startswith("pooler.")]
        model = model.get_encoder() if model.config.is_encoder_decoder else model
        model.pooler = None
    if missing:
        role = "a trained sequence classifier" if classifies else "a whole encoder"
        raise InputError(f"it is not {role}: it lacks the weights {missing[0]}")
    if len(tokenizer) <= len(tokenizer.all_special_ids):  # transformers makes up an empty one
        raise InputError("it has no tokenizer; save one there with save_pretrained")
    model.config.use_cache = False
    return model.eval().requires_grad_(False), tokenizer


def checksum(model: torch.nn.Module, tokenizer: Any) -> bytes:
    """A digest of the vocabulary and the weights that does not depend on the weights' names."""
    parts = [weight.detach().contiguous().numpy().data for weight in model.parameters()]
    parts.append(memoryview(json.dumps(tokenizer.get_vocab(), sort_keys=True).encode()))
    return hashlib.sha256(b"".join(sorted(hashlib.sha256(p).digest() for p in parts))).digest()


@contextmanager
def loading(source: str) -> Iterator[None]:
    """Turns the libraries' many kinds of error into one line."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise InputError(
            f"{source} needs {error.name}, from the text extra: pip install 'uqbench[text]'"
        ) from None
    except Exception as error:
        reason = " ".join(str(error).split())[:300]
        if "trust_remote_code" in str(error):
            reason = "it needs the code in its repository, which uqbench never runs"
        raise InputError(f"cannot load the model {source}: {reason}") from None


@contextmanager
def _quietly() -> Iterator[None]:
    """Suppress the report on unused weights, and the progress bar that each worker would show."""
    from transformers.utils import logging

    level, has_bar = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(level)
        if has_bar:
            logging.enable_progress_bar()
