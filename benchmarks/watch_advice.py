"""Fine-tunes distilgpt2 with the Trainer behind a slow loader, follows the advice of `input-bound`,
and compares the gain with the one that was promised. Target: within a quarter.

    python benchmarks/watch_advice.py [sleep|compute]

It downloads the model. `sleep` is a loader that waits for storage, and `compute` one that decodes.
"""

import itertools
import re
import sys
import tempfile
import time
from pathlib import Path

from _common import TOY, sized

STEPS, LOADING = 12, sized(0.4, toy=0.02)  # seconds for a sample


def train(kind, workers):
    import torch

    class Texts(torch.utils.data.Dataset):
        def __len__(self):
            return 10_000

        def __getitem__(self, at):
            end = time.process_time() + LOADING * (kind == "compute")
            time.sleep(LOADING * (kind == "sleep"))
            while time.process_time() < end:
                pass
            tokens = torch.randint(50_000, (16,))
            return {"input_ids": tokens, "labels": tokens}

    torch.set_num_threads(1)
    if TOY:  # nothing to download, and no Trainer to import
        model, loader = torch.nn.Embedding(50_000, 1), torch.utils.data.DataLoader
        for batch in itertools.islice(loader(Texts(), 2, num_workers=int(workers)), STEPS):
            model(batch["input_ids"]).sum().backward()
        return

    import transformers

    model = transformers.AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")
    with tempfile.TemporaryDirectory() as folder:
        arguments = transformers.TrainingArguments(
            folder,
            per_device_train_batch_size=2,
            max_steps=STEPS,
            dataloader_num_workers=int(workers),
            save_strategy="no",
        )
        transformers.Trainer(model, arguments, train_dataset=Texts()).train()


def main(kind="sleep"):
    sys.path.insert(0, str(Path(__file__).parents[1]))
    from benchmarks._watching import watch

    before = watch(__file__, kind, 0)[0].report()
    (finding,) = (each for each in before.findings if each.code == "input-bound")
    print(finding.message, finding.next_step, sep="\n")
    promised = float(re.search(r"([\d.]+)× as fast", finding.message)[1])
    after = watch(__file__, kind, re.search(r"num_workers=(\d+)", finding.next_step)[1])[0].report()
    slow, fast = (each.watched[0].steady.cost.value for each in (before, after))
    print(
        f"A step went from {slow:.2f} s to {fast:.2f} s: {slow / fast:.2f}× for a promised "
        f"{promised:.2f}×. The time saved is {(slow - fast) / (slow - slow / promised):.0%} of "
        f"the promised. Findings afterwards: {[each.code for each in after.findings]}"
    )


if __name__ == "__main__":
    train(*sys.argv[1:]) if sys.argv[2:] else main(*sys.argv[1:])
