"""`habits.py KIND,KIND` runs each loop in a child, until costtui has inspected it."""

import gc
import multiprocessing
import sys
import time

import torch._dynamo  # once, for all the children
from inspected import until_inspected
from planted import Net, SlowBothWays, SlowSgd, spin


def update(loss, optimizer):
    loss.backward()
    optimizer.step()


def fetched():
    def get_batch():
        spin("data", 5)
        return torch.ones(2, 4)

    model = Net()
    optimizer = SlowSgd(model.parameters())
    for _ in until_inspected():
        batch = get_batch()  # fetched
        update(model(batch).sum(), optimizer)


def direct():
    model = Net()
    optimizer = SlowSgd(model.parameters())
    for _ in until_inspected():
        update(model.forward(torch.ones(2, 4)).sum(), optimizer)


def careless():
    class Text(Net):
        def forward(self, input_ids, attention_mask):
            return self.layer(input_ids.float())

    model, ids = Text(), torch.tensor([[1, 0, 0, 0], [1, 1, 1, 0]])
    optimizer = torch.optim.SGD(model.parameters())
    gc.freeze()
    kept = [[] for _ in range(50_000)]
    for _ in until_inspected():
        with torch.autograd.set_detect_anomaly(True):
            update(model(input_ids=ids, attention_mask=ids).sum(), optimizer)
        gc.collect()  # collects
    return kept


def ranks():
    """Reentrant checkpointing nests a backward pass in another, and FSDP gathers its weights."""
    from torch.testing._internal.distributed.fake_pg import FakeStore
    from torch.utils.checkpoint import checkpoint

    torch.distributed.init_process_group("fake", rank=0, world_size=2, store=FakeStore())
    gather, model = torch.distributed.all_gather_single, Net()
    optimizer = SlowSgd(model.parameters())
    for _ in range(8):
        gather(torch.empty(2), torch.ones(1))
        hidden = checkpoint(SlowBothWays.apply, model(torch.ones(2, 4)), use_reentrant=True)
        update(hidden.sum(), optimizer)


def accumulating():
    """Like the Trainer, it has all its batches first. Its early steps log."""
    model, x = torch.nn.Linear(2, 2).cuda(), torch.ones(2, 2, device="cuda")
    optimizer, logged = torch.optim.SGD(model.parameters()), 0
    for _ in until_inspected(sys.getprofile):
        for _batch in [*torch.utils.data.DataLoader([0] * 8)]:
            loss = model(x).sum()
            loss.backward()
        sys.modules["stand_in"].launch(0.02)
        loss.item()
        if sys.getprofile() and (logged := logged + 1) < 2:
            loss.item()
        optimizer.step()


def replayed():
    graph, model = torch.cuda.CUDAGraph(), torch.nn.Linear(2, 2).cuda()
    optimizer = torch.optim.SGD(model.parameters())
    for at in range(3):
        if at == 2:
            graph.capture_begin()
        update(model(torch.ones(2, 2, device="cuda")).sum(), optimizer)
    graph.capture_end()
    for _ in range(20):
        graph.replay()
    torch.cuda.synchronize()


def compiled():
    torch.compiler.set_stance("force_eager")  # Dynamo cannot compile for the stand-in
    x, double = torch.ones(2, device="cuda"), torch.compile(lambda: None, backend="eager")
    for _ in range(8):
        double()
        time.sleep(0.001)
    return x


for kind in sys.argv[1].split(","):
    child = multiprocessing.get_context("fork").Process(target=globals()[kind])
    child.start()
    child.join()
    assert child.exitcode == 0, kind
