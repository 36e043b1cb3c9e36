"""What the hooks write. A mark is a list that starts with one of these kinds.

Each process appends lines of marks, as JSON, to `NAME.0.marks`, `NAME.1.marks` and so on in the
folder that costtui has made. Unlike a pipe, a file cannot block its writer or break under it.
"""

from typing import NamedTuple

LOCK_FILE = "watching"  # locked for as long as costtui reads the marks
END_FILE = "end"  # asks a trial to halt after its step; it holds the kind of span that ends one
FAULT_FILE = "fault"  # why some process's hooks are off
SUFFIX = ".marks"
ASK_SUFFIX = ".ask"  # of NAME.ask, which holds an `Ask`. The result goes to NAME.NUMBER.found
FOUND_SUFFIX = ".found"
LOOKS_SUFFIX = ".looks"  # of what a side's first steps have computed
SURVEY_SUFFIX = ".survey"  # of where it makes and calls things
BELL = "bell"  # a named pipe, to which a process that takes turns writes as it comes to rest
GRANT_SUFFIX = ".grant"  # of the named pipe on which it then waits for a `Grant`
STACKS_FILE = "stacks"  # asks every process of a job where it is, whenever its text changes
LOOKOUT_SUFFIX, STACK_SUFFIX, DUMP_SUFFIX = ".lookout", ".stack", ".dump"
DISSECT, KERNELS, SAMPLE, COUNT, HOLDERS = "dissect", "kernels", "sample", "count", "holders"
RESIDENT, WEIGH, CEILINGS = "resident", "weigh", "ceilings"  # only a trial is asked for these


# A dissection tells these kinds of span from each other, and from all other time.
OUTSIDE, IN_DATA, IN_FORWARD, IN_BACKWARD, IN_OPTIMIZER = range(5)


class Ask(NamedTuple):
    """costtui asks a process to inspect some steps."""

    number: int
    what: str
    kind: int  # with `key`, the span that starts once in each step
    key: int | None
    device: str
    steps: int
    seconds: float  # after which it gives up
    kernels: bool  # whether CUPTI may be attached
    include: list[str]
    ceilings: list[str]  # the kinds to measure


class Address(NamedTuple):
    """How to get the stack of a process whose GIL is held."""

    pid: int
    lookout: int  # the kernel's number of our thread
    thread: int  # Python's number of the loop's
    descriptor: int | None  # that faulthandler writes to
    signal: int
    rank: int | None
    not_own: tuple[str, ...]  # where its interpreter has code that is not the user's


class Grant(NamedTuple):
    """A process may go on until it has passed so many spans of this kind and key."""

    kind: int  # OTHER stands for any outermost span of work
    key: int | None  # None stands for any
    passes: int
    round: int | None = None  # None if its steps do not count
    lead: int = 0  # steps at its start, which do not count
    keeps_stalls: bool = False  # among those, since what recurs is being looked for
    first: str = ""  # code that switches a setting of the process before them


# Spans. The second item is the time in nanoseconds at which the device, or without one the host,
# got there. Spans nest, and LEAVE or ABANDON ends the innermost.
OFF = -1  # the hooks are off, which allows no span
OTHER = 0  # in no span
DATA = 1  # [kind, time]
FORWARD = 2  # [kind, time, module, flags, rows, elements]
BACKWARD = 3
OPTIMIZER = 4  # [kind, time, optimiser]
# After those of FORWARD, the earlier calls that may not have finished, and whether one is running.
JITTED = 5
NAMED = 6  # the function that --step names
CHECKPOINT = 7
COMPILE = 8
PEERS = 9  # waiting for other ranks
RESULT = 10  # [kind, time, whether the last jitted call is running], waiting for a result
LEAVE = 11
ABANDON = 12  # by an exception
EXIT = 13  # [kind, time, jitted calls that have not finished]
THEN_PEERS = 14  # the rest of the open span is a wait for other ranks
DRAINED = 15  # an inspection has waited for all jitted calls, before it starts
# [kind, time, whether a jitted call was running, whether a step has just ended, passes left]
RESTING = 16
RESUMED = 17  # [kind, time], and after a rest the round, lead and keeps_stalls of its grant
TOP = frozenset({OTHER, NAMED})  # where the script is in none of its phases

# Notes, which have no time.
FIRST_NOTE = 20
NAME = 20  # [kind, module or optimiser or function, its name]
WEIGHT = 21  # [kind, jitted function, the bytes that it moves, whether it gives a new state]
FACTS = 22  # [kind, {name: value}]
LOADER = 23  # [kind, {setting: value}], of the DataLoader that is started next
HAS_OPTIMIZER = 24
COMPILED = 25  # [kind, nanoseconds], where the framework tells only afterwards
COLLECTED = 26  # [kind, nanoseconds] in the garbage collector
# [kind, wall, CPU, waiting for a core, gauge, bytes in use, the device's peak, the thread's CPU]
READING = 27
LINE = 28  # [kind, file, line, function, nanoseconds]
WAITS = 29  # [kind, [[file, line, count], ...]], for the device in the usual step
REMARK = 31  # [kind, text]
RAISED = 32  # [kind, the exception that ended the process]
HALTED = 33  # as END_FILE asked
INSPECTING = 34  # [kind, the number of an `Ask`], as each of its window's steps starts
INSPECTED = 35  # [kind, that number, why there is no result]
ORIGIN = 36  # [kind, a kind of span, the user's files and lines that led to one, outermost first]
TRACKED = 37  # [kind, module, flags, file, line], at its first such call that records gradients
RECOMPILED = 38  # [kind, file, line, function, why, the library that does it by itself]
NO_UPDATE = 39  # gradients were cleared, though no optimiser had used them

MOST_PASSES = 300  # backward ones, after which an update is no longer expected
# JAX blocks a call when about 32 are queued. No more than this many are ever said to be unfinished,
# and this many means that it is not known which are.
DEEPEST_QUEUE = 64

# Flags of a forward or jitted call.
NO_GRAD, EVAL_MODE, TOKENS = 1, 2, 4
UNSURE = 8  # the rows of its input may not be samples
GRAPH = 16  # the module is a piece of some function that torch.compile has captured
CACHED = 32  # it is given the keys and values of earlier tokens
