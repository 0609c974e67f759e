"""Tell whether a sentence is glad or sad with DistilBERT. Needs torch and transformers."""

import sys

import numpy as np
import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

import tcomp

NAME = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
sentence = " ".join(sys.argv[1:]) or "This compiler is a pleasure to use."

model = AutoModelForSequenceClassification.from_pretrained(NAME).eval()
tokenizer = AutoTokenizer.from_pretrained(NAME)
tokens = tokenizer(sentence, padding="max_length", truncation=True, max_length=64)
inputs = torch.tensor([tokens.input_ids]), torch.tensor([tokens.attention_mask])

binary = tcomp.compile(torch.export.export(model, inputs))
(logits,) = binary.run(*inputs)

odds = np.exp(logits[0] - logits.max())
print(f"{model.config.id2label[odds.argmax()]} ({odds.max() / odds.sum():.2%}): {sentence}")
