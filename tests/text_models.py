"""Tiny transformers in folders, and sentences in their vocabulary."""

import numpy as np
import pandas as pd
import torch

TOPICS = {
    "billing": ["invoice", "refund", "charge", "card"],
    "delivery": ["parcel", "late", "courier", "address"],
    "login": ["password", "locked", "account", "code"],
}
COMMON = ["my", "the", "is", "please", "help", "why"]
LIMIT = 24
"""Tokens in a text, of which two mark its ends."""


def tickets(count=120, seed=0):
    random, intents = np.random.RandomState(seed), np.resize(list(TOPICS), count)

    def sentence(intent):
        words = [*random.choice(TOPICS[intent], 4), *random.choice(COMMON, random.randint(5))]
        return " ".join(random.permutation(words))

    return pd.DataFrame({"message": [*map(sentence, intents)], "intent": intents})


def save_model(folder, labels=None, seed=0, architecture="bert"):
    """An encoder with random weights or, with `labels`, a sequence classifier."""
    import transformers

    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *COMMON, *np.ravel([*TOPICS.values()])]
    vocabulary = {str(word): place for place, word in enumerate(words)}
    transformers.BertTokenizer(vocabulary, model_max_length=LIMIT).save_pretrained(folder)
    sizes = {"hidden_size": 16, "intermediate_size": 32, "num_attention_heads": 2}
    config = transformers.AutoConfig.for_model(
        architecture,
        vocab_size=len(words),
        num_hidden_layers=1,
        pad_token_id=0,
        initializer_range=0.3,
        id2label=dict(enumerate(labels or "ab")),
        **sizes,
    )
    kind = transformers.AutoModelForSequenceClassification if labels else transformers.AutoModel
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        kind.from_config(config).save_pretrained(folder)
    return folder
