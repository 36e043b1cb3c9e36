"""Records no gradients where no backward pass follows."""

from collections.abc import Iterator

from ...probe.watch import marks
from ..option import Option, Stage
from ..script import Script
from ..source import Skip

FRAMEWORKS = ("torch",)


def propose(script: Script) -> Iterator[Option]:
    line, trains = script.process.seen.needless_gradients, bool(script.of_kind(marks.BACKWARD))
    recording = [each for each in script.of_kind(marks.FORWARD) if each.facts.get("gradients")]
    if trains:
        evaluating = [each for each in recording if not each.facts["training"]]
        recording = [each for each in evaluating if line and each.stack[-1][1] == line[1]]
    if not (recording and (line or script.is_function)):
        raise Skip("all the gradients that are recorded are used")
    edits = []
    for site in recording:
        shared = trains and any(each.stack[-1] == site.stack[-1] for each in script.models)
        if shared and not site.names[-1]:
            raise Skip("training and evaluation call the model on one line")
        context = f"set_grad_enabled({site.names[-1]}.training)" if shared else "no_grad()"
        edits += script.within(site, context)
    run = script.run
    evaluation = run.beside.get("evaluation", 0.0) + run.within.get("evaluation", 0.0)
    yield Option(
        "no gradients in evaluation" if trains else "no gradients",
        Stage.WASTE,
        evaluation if trains else script.in_model,
        edits,
        caveat="No gradient can be taken of those results any more.",
        partner=None if script.on_gpu else "allocator",  # malloc may return what is freed sooner
        rare=trains,
    )
