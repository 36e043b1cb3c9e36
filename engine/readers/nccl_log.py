"""The text that nccl-tests and rccl-tests print, and `ct.nccl_rows`, which parses it for a Command.

It needs only the standard library, since it also runs in the worker.
"""

import math
import re
from dataclasses import dataclass, field

from ..declare.timed import Row

PLACEMENTS = ("out-of-place", "in-place")

_SIGNS = re.compile(r"# nThread:? \d+ nGpus:? \d|# +size +count +type |# Collective test starting")
_MPIRUN_TAG = re.compile(r"\[[\w.,:@-]{1,80}\]<std(?:out|err)>:")
# What follows the host's name in a line of NCCL's own log, up to the end of that line.
_DEBUG = re.compile(r":\d{1,10}:\d{1,10} \[-?\d{1,4}\] (?:\S{1,200} ){0,3}NCCL [A-Z]{4,5}\b")
_DEBUG_CLOCK = re.compile(r"\[[\d :./T-]{8,40}\] $")
_ROW = re.compile(r"\s*(\d{1,19})\s+\d{1,19}\s+([a-z]\w*)(?=\s|$)")
_BLANK_HALF = " " * 32  # printed in place of the out-of-place cells if only in-place was run
_TIMES = ("time", "cputime")
# The header lines of a run, in the order in which they are printed. A line that is not later in
# this order than the previous one starts the next run.
_OPENINGS = (
    re.compile(
        r"# [nr]ccl-tests version (?P<version>\S+)(?:.*[nr]ccl-library=(?P<library>\d{1,9}))?"
    ),
    re.compile(r"# Collective test starting: (?P<name>\S+)"),
    re.compile(r"# nThread:? \d+ nGpus:? \d(?:.*[ p][iI]ters: \d+ iters: (?P<iterations>\d+))?"),
    re.compile(r"# +(?P<columns>size +count +type .{0,500})"),
)
_RANK = re.compile(r"# +Rank +\d+ .{0,40}? on +(\S+) device +\d+ \[\S*\] ?(.*)")
_PLACEMENT_LINE = re.compile(r"#\s+(out-of-place)?\s*(in-place)?")
_RCCL = re.compile(r"rccl-tests: Version|RCCL version|# nThread: |Errors with asterisks")
_FOOTER = re.compile(r"# Out of bounds values *: *(\d{1,19}) [A-Z]")


@dataclass(frozen=True)
class Result:
    """The out-of-place or the in-place half of a row."""

    size: int
    placement: str
    seconds: float
    algbw: float | None  # GB/s
    busbw: float | None
    wrong: float | None  # elements; None where they were not counted
    labels: dict[str, str]  # type, redop and root

    @property
    def figures(self) -> dict[str, float]:
        given = {"algbw GB/s": self.algbw, "busbw GB/s": self.busbw}
        return {name: value for name, value in given.items() if value is not None}

    @property
    def fault(self) -> str | None:
        if self.wrong == math.inf:
            return "rccl-tests found an error above its threshold"
        return f"nccl-tests counted {self.wrong:g} wrong elements" if self.wrong else None


@dataclass
class LoggedRun:
    """What one start of an nccl-tests program printed."""

    header: dict[str, str] = field(default_factory=dict)  # by the group names in _OPENINGS
    ranks: list[tuple[str, str]] = field(default_factory=list)  # host and GPU
    results: list[Result] = field(default_factory=list)
    broken_rows: int = 0
    out_of_bounds: int | None = None  # None: the run never reached its footer
    failure: str | None = None


def is_log(text: str) -> bool:
    return _SIGNS.search(text) is not None


def is_rccl(text: str) -> bool:
    return _RCCL.search(text) is not None


def parse_log(text: str) -> list[LoggedRun]:
    parser = _Parser()
    for line in _own_lines(text):
        parser.feed(line)
    parser.end_row()
    return parser.runs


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


def _own_lines(text: str) -> list[str]:
    """Without a launcher's prefixes, and without NCCL's log, which lands in the middle of rows."""
    lines = _MPIRUN_TAG.sub("", text).split("\n")
    # srun -l, pdsh and kubectl each have a prefix. It is whatever stands before the header's "#".
    before = next((line[: sign.start()] for line in lines if (sign := _SIGNS.search(line))), "")
    if before.strip() and len(before) < 200:
        prefix = re.compile(r"\s*" + r"\d+".join(map(re.escape, re.split(r"\d+", before.strip()))))
        lines = [line[match.end() :] if (match := prefix.match(line)) else line for line in lines]
    cut = [
        (line[: debug.start()], True) if (debug := _DEBUG.search(line)) else (line, False)
        for line in lines
    ]
    # NCCL's log starts with the host's name, which lands directly after the last cell printed. A
    # name may start with digits, so only a known name can be cut off without harming that cell.
    hosts = {rank[1] for line, _ in cut if (rank := _RANK.search(line))}
    hosts |= {line.strip() for line, debug in cut if debug and len(line.split()) == 1}
    return [_without_host(line, hosts) if debug else line for line, debug in cut]


def _without_host(line: str, hosts: set[str]) -> str:
    word = line.rpartition(" ")[2][-255:]
    ends = (word[start:] for start in range(len(word)))
    host = next((end for end in ends if end in hosts), None)
    if host is None:
        host = re.sub(r"^(N/A|-?\d+(\.\d+)?(e[+-]\d\d)?)(?=[A-Za-z])", "", word)
    return _DEBUG_CLOCK.sub("", line[: len(line) - len(host)][-1000:])


class _Parser:
    def __init__(self) -> None:
        self.runs: list[LoggedRun] = []
        self._stage = len(_OPENINGS)
        self._columns: list[str] = []
        self._placements: tuple[str, ...] = PLACEMENTS
        self._named: tuple[str, ...] = ()  # by the line above the columns
        self._row = ""  # collected over several lines, since NCCL's log can break a row up

    def feed(self, line: str) -> None:
        if line.lstrip().startswith("#"):
            self._comment(line.strip())
        elif not self.runs:
            return
        elif _ROW.match(line) and self._columns:
            self.end_row()
            self._row = line
        elif self._row and line.split() and _number(line.split()[0]) is not None:
            self._row += " " + line
        elif re.search(r"Test (NCCL|CUDA|HIP) failure|Segmentation fault", line):
            self.runs[-1].failure = self.runs[-1].failure or line.strip()[:200]
        else:
            return
        if self._row and len(self._cells()[1]) >= sum(map(len, self._halves())):
            self.end_row()

    def _comment(self, line: str) -> None:
        if (named := _PLACEMENT_LINE.fullmatch(line)) and any(named.groups()):
            self._named = tuple(filter(None, named.groups()))
        for stage, opening in enumerate(_OPENINGS):
            if match := opening.match(line):
                self.end_row()
                if stage <= self._stage:
                    self.runs.append(LoggedRun())
                self._stage = stage
                given = {key: value for key, value in match.groupdict().items() if value}
                self.runs[-1].header |= given
                columns = given.get("columns", "").split()
                self._columns = columns if set(columns) & set(_TIMES) else []
                if columns:  # rccl-tests can run one placement, and then prints one half
                    halves = sum(name in _TIMES for name in columns)
                    self._placements = self._named if len(self._named) == halves else PLACEMENTS
                    self._named = ()
        if self.runs and (rank := _RANK.match(line)):
            self.runs[-1].ranks.append((rank[1], rank[2]))
        if self.runs and (footer := _FOOTER.match(line)):
            self.end_row()
            self.runs[-1].out_of_bounds = int(footer[1])
            self._stage, self._columns = len(_OPENINGS), []

    def _halves(self) -> list[list[str]]:
        """The columns of each placement, without any that follow them, such as a timestamp."""
        first, *others = [index for index, name in enumerate(self._columns) if name in _TIMES]
        half = self._columns[first : others[0] if others else None]
        half = [name for name in half if name not in ("algo", "proto", "nchannels")]
        return [half] * (2 if others and _BLANK_HALF not in self._row.strip() else 1)

    def _cells(self) -> tuple[dict[str, str], list[str]]:
        """The row's labels, and its cells from the first time on."""
        _, _, kind, *cells = self._row.split()
        labels = {"type": kind}
        # Old versions name redop in the header and leave its cell blank.
        if "redop" in self._columns and cells and cells[0][0].isalpha():
            labels["redop"] = cells.pop(0)
        if "root" in self._columns and cells and re.fullmatch(r"-?\d+", cells[0]):
            labels["root"] = cells.pop(0)
        return labels, cells

    def end_row(self) -> None:
        if not self._row:
            return
        run, (labels, cells), halves = self.runs[-1], self._cells(), self._halves()
        placements = PLACEMENTS[1:] if _BLANK_HALF in self._row.strip() else self._placements
        for index, (columns, placement) in enumerate(zip(halves, placements, strict=False)):
            half = dict(zip(columns, cells[index * len(columns) :], strict=False))
            result = _result(int(self._row.split()[0]), placement, half, labels)
            if result is None or len(half) < len(columns):
                run.broken_rows += 1
                break
            run.results.append(result)
        self._row = ""


def _result(
    size: int, placement: str, half: dict[str, str], labels: dict[str, str]
) -> Result | None:
    microseconds = _number(half.get("time") or half.get("cputime"))
    algbw, busbw = _number(half.get("algbw")), _number(half.get("busbw"))
    # The `error` of versions before August 2022 is a rounding error, not a count of failures.
    wrong = half.get("#wrong", "N/A")
    if (
        None in (algbw, busbw)
        or microseconds is None
        or (wrong != "N/A" and _number(wrong) is None)
    ):
        return None
    # rccl-tests marks an error that is too large with an asterisk, and gives no count.
    count = math.inf if half.get("error", "").endswith("*") else _number(wrong)
    return Result(size, placement, microseconds * 1e-6, algbw, busbw, count, labels)


def _number(cell: str | None) -> float | None:
    try:
        value = float(cell or "")
    except ValueError:
        return None
    return value if 0 <= value < math.inf else None
