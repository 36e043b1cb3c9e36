"""`loops.py KIND,KIND STEPS` runs each kind of loop, and prints its losses and compiled graphs."""

import multiprocessing
import sys
import tempfile

import torch
from planted import Batches, Net, SlowBothWays, SlowSgd, loader, spin

kinds, steps = sys.argv[1].split(","), int(sys.argv[2])
losses = []


def train(model, batches, every=1):
    optimizer = SlowSgd(model.parameters())
    for at, batch in enumerate(batches, 1):
        loss = model(batch).square().mean()
        loss.backward()
        if at % every == 0:
            optimizer.step()
            optimizer.zero_grad()
            spin("other")
            losses.append(loss.item())


def plain():
    train(Net(), loader(steps))


def workers():
    train(Net(), loader(steps, num_workers=2))


def no_loader():
    train(Net(), torch.randn(steps, 2, 4))


def accumulation():
    train(Net(), loader(3 * steps), every=3)


def no_optimizer():
    model = Net()
    for batch in loader(steps):
        loss = model(batch).square().mean()
        loss.backward()
        spin("other")
        losses.append(loss.item())


def inference():
    model, criterion = Net(), torch.nn.MSELoss()
    with torch.inference_mode():
        for batch in loader(steps):
            losses.append(criterion(model(batch), batch).item())
            spin("other")


def mixed_precision():
    model, scaler = Net(), torch.amp.GradScaler("cpu", init_scale=2.0**20)  # it overflows at first
    optimizer = SlowSgd(model.parameters())
    for batch in loader(steps):
        with torch.autocast("cpu", torch.float16):
            loss = model(batch).float().square().mean()
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        optimizer.zero_grad()
        spin("other")
        losses.append(loss.item())


def two_optimizers():
    models = Net(), Net()
    optimizers = [SlowSgd(model.parameters()) for model in models]
    for batch in loader(steps):
        for model, optimizer in zip(models, optimizers, strict=True):
            loss = model(batch).square().mean()
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
        spin("other")
        losses.append(loss.item())


class Broken(torch.nn.Module):
    """Two graphs, with the planted time between them."""

    def __init__(self):
        super().__init__()
        self.first, self.last = torch.nn.Linear(4, 4), torch.nn.Linear(4, 4)
        self.slow = torch.compiler.disable(SlowBothWays.apply)

    def forward(self, x):
        return self.last(self.slow(self.first(x)))


def compiled():
    train(torch.compile(Broken(), backend="aot_eager"), loader(steps))


def compiled_step():
    model = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.ReLU(), torch.nn.Linear(4, 4))
    optimizer = torch.optim.Adam(model.parameters())

    @torch.compile(backend="aot_eager")
    def step(batch):
        loss = model(batch).square().mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return loss.detach()

    losses.extend(step(batch).item() for batch in loader(steps))


def evaluation():
    model = Net()
    optimizer = SlowSgd(model.parameters())
    for at, batch in enumerate(loader(steps), 1):
        model(batch).square().mean().backward()
        optimizer.step()
        spin("other")
        if at % 10 == 0:
            with torch.no_grad(), tempfile.TemporaryFile() as file:
                losses.extend(model(batch).sum().item() for batch in loader(5))
                torch.save(model.state_dict(), file)


def lightning():
    import lightning

    class Module(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.net = Net()

        def training_step(self, batch):
            loss = self.net(batch).square().mean()
            losses.append(loss.item())
            return loss

        def validation_step(self, batch):
            self.net(batch)

        def configure_optimizers(self):
            return SlowSgd(self.parameters())

    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    trainer = lightning.Trainer(accelerator="cpu", max_epochs=1, **quiet)
    trainer.fit(Module(), loader(steps), loader(2))


def trainer():
    import transformers

    class Model(Net):
        def forward(self, x):
            loss = super().forward(x).square().mean()
            losses.append(loss.item())
            return {"loss": loss}

    model = Model()
    with tempfile.TemporaryDirectory() as folder:
        arguments = transformers.TrainingArguments(
            folder,
            per_device_train_batch_size=2,
            num_train_epochs=1,
            use_cpu=True,
            disable_tqdm=True,
            train_sampling_strategy="sequential",
            max_grad_norm=0,
        )
        transformers.Trainer(
            model,
            arguments,
            data_collator=lambda rows: {"x": torch.stack(rows)},
            train_dataset=Batches(2 * steps),
            optimizers=(SlowSgd(model.parameters()), None),
        ).train()


def generate():
    import transformers

    config = transformers.GPT2Config(
        n_layer=1, n_embd=8, n_head=2, vocab_size=64, eos_token_id=None
    )
    model = transformers.GPT2LMHeadModel(config).eval()
    model.lm_head.register_forward_pre_hook(lambda *_: spin("forward"))
    tokens = model.generate(torch.ones(1, 4, dtype=torch.long), max_new_tokens=steps)
    losses.append(tokens.shape[1])


def ranks():
    """Rank 1 is slow in the phase that a third argument names."""
    import planted

    torch.distributed.init_process_group("gloo")
    if torch.distributed.get_rank() == 1:
        planted.PHASES[sys.argv[3]] += 0.03
    model = torch.nn.parallel.DistributedDataParallel(Broken())
    train(torch.compile(model, backend="eager"), loader(steps))
    torch.distributed.destroy_process_group()


def run(kind):
    torch.manual_seed(0)
    globals()[kind]()
    dynamo = sys.modules.get("torch._dynamo.utils")
    print("result", losses, dynamo.counters["stats"]["unique_graphs"] if dynamo else 0, flush=True)


if len(kinds) == 1:
    run(kinds[0])
else:
    import torch._dynamo

    if "trainer" in kinds:
        from transformers import Trainer  # noqa: F401 (once, for all the children)

    for kind in kinds:
        child = multiprocessing.get_context("fork").Process(target=run, args=(kind,))
        child.start()
        child.join()
        assert child.exitcode == 0, kind
