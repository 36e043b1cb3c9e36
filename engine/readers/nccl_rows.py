"""nccl-tests as a `Command`'s parser."""

from ..declare.timed import Row
from .nccl_log import parse_log


def nccl_rows(output: str) -> list[Row]:
    """The times that a program of nccl-tests printed, each at its `size` and `placement`.

    Their figures are the two bandwidths and the number of ranks.
    """
    rows = []
    for run in parse_log(output):
        # Versions before August 2022 count wrong elements only for the run as a whole.
        unplaced = run.out_of_bounds and not any(result.wrong for result in run.results)
        overall = f"nccl-tests found {run.out_of_bounds} values out of bounds" if unplaced else None
        rows += [
            Row(
                result.seconds,
                at={"size": result.size, "placement": result.placement},
                figures=result.figures | ({"ranks": len(run.ranks)} if run.ranks else {}),
                wrong=result.fault or overall,
            )
            for result in run.results
            if result.size
        ]
    return rows
