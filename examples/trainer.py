"""Fine-tune a language model on a file of text with Hugging Face's Trainer, packing each batch into one row.

    pip install torch transformers accelerate
    python examples/trainer.py messages.csv

Any file that fl.open reads as text will do, if it has a column called "text".
"""

import argparse
import math

from transformers import AutoModelForCausalLM, AutoTokenizer, Trainer, TrainingArguments

import feedline as fl
from feedline import collate as C


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("source")
    parser.add_argument("--model", default="distilbert/distilgpt2")
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--learning-rate", type=float, default=1e-4)
    parser.add_argument("--output", default="trained", help="where the model is saved (default: %(default)s)")
    options = parser.parse_args(arguments)

    tokenizer = AutoTokenizer.from_pretrained(options.model)
    # GPT-2's tokenizer adds no end token, and a model that never saw one never stops.
    data = fl.open(options.source, split="all").map(lambda sample: tokenizer(sample["text"] + tokenizer.eos_token))
    train, held_out = data.random_split(0.95, 0.05)

    trainer = Trainer(
        AutoModelForCausalLM.from_pretrained(options.model),
        TrainingArguments(
            options.output,
            max_steps=options.steps,
            learning_rate=options.learning_rate,
            save_strategy="no",
        ),
        data_collator=C.CausalLM(tokenizer, max_length=256, pack=True),
        train_dataset=train,
        eval_dataset=held_out,
    )
    before = math.exp(trainer.evaluate()["eval_loss"])
    trainer.train()
    after = math.exp(trainer.evaluate()["eval_loss"])
    trainer.save_model()
    print(f"perplexity on {len(held_out):,} held-out texts: {before:.1f} before, {after:.1f} after")
    return before, after


if __name__ == "__main__":
    main()
