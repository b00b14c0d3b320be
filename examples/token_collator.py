"""A collator for a tokenizer's samples, whose result goes straight to `model(**batch)`.

    python examples/token_collator.py [distilbert/distilgpt2]

Given a model's name, it uses that and its tokenizer, with Hugging Face's transformers. Otherwise
the tokens are bytes, and the model is one untrained layer.
"""

import sys
from functools import partial

import torch
from torch.utils.data import DataLoader

from padengine.torch import collate_fn

TEXTS = [
    "A border is what lies beyond the edge.",
    "Pad it.",
    "Sentences differ in length, and a batch is a rectangle, so something has to give.",
    "The mask says which tokens are real.",
]
IGNORED = -100  # as a label, for torch's losses


def byte_model(input_ids, attention_mask, labels):
    scores = torch.nn.Embedding(256, 256)(input_ids) * attention_mask[..., None]
    return {"loss": torch.nn.functional.cross_entropy(scores[:, :-1].mT, labels[:, 1:])}


def byte_tokenizer(text):
    return {"input_ids": list(text.encode())}


def main(model_name=None):
    model, tokenizer = byte_model, byte_tokenizer
    if model_name:
        from transformers import AutoModelForCausalLM, AutoTokenizer

        model = AutoModelForCausalLM.from_pretrained(model_name)
        tokenizer = AutoTokenizer.from_pretrained(model_name)
    samples = [tokenizer(text) for text in TEXTS]
    for sample in samples:
        sample["labels"] = sample["input_ids"]
    # If the tokenizer made an `attention_mask`, that one is padded.
    fields = {"input_ids": {}, "labels": {"value": IGNORED}}
    collate = partial(
        collate_fn, max_size=64, overflow="crop", multiple=8, mask="attention_mask", fields=fields
    )
    for batch in DataLoader(samples, 2, collate_fn=collate):
        assert torch.equal(batch["labels"] != IGNORED, batch["attention_mask"].bool())
        print(tuple(batch["input_ids"].shape), f"loss {model(**batch)['loss']:.3f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
