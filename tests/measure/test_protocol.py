import json
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from costtui.engine.probe.worker import protocol as p
from costtui.engine.probe.worker.channel import ProtocolError, decode, encode, to_engine, to_worker

ROW = p.ProgramRow(0.5, {"n": 4, "mode": "a"}, {"ok": True}, None, "ignored")
LOAD = p.Load(p.CommandLine(["a", "{n}"], None, "ms"), True, {"n": "1,2"}, [], False, 120)


@pytest.mark.parametrize(
    ("message", "kind"),
    [
        (p.Requests([LOAD, p.TimePoint(0, None, 0.008), p.AskWork(1, 2.5)]), p.Requests),
        (p.ProgramRun(["a"], {}, 1, "out", [ROW], failure=p.Failure("crash", "died")), p.Reply),
        (p.Loaded({"name": "s", "series": [{"case": "f"}]}, {}, [["n"]], None), p.Reply),
        (p.Beat("set-up"), p.Reply),
    ],
)
def test_a_message_comes_back_as_it_was_sent(message, kind):
    assert decode(encode(message), kind) == message


@pytest.mark.parametrize(
    ("message", "complaint"),
    [
        ({"type": "Beat", "phase": "lunch"}, "Beat.phase: expected"),
        ({"type": "Beat"}, "missing .* 'phase'"),
        ({"type": "Beat", "phase": "call", "extra": 1}, "no field 'extra'"),
        ({"type": "WorkAmount", "work": "4"}, "WorkAmount.work: expected float"),
        ({"type": "WorkAmount", "work": True}, "WorkAmount.work: expected float"),
        ({"type": "Facts", "facts": {"torch": 2}}, "Facts.facts: expected str"),
        ({"type": "AskWork", "series": 0, "size": 1}, "expected Failure or"),
        ([1], "expected Failure or"),
    ],
)
def test_a_reply_of_the_wrong_shape_is_refused_by_name(message, complaint):
    with pytest.raises(ProtocolError, match=complaint):
        decode(json.dumps(message).encode(), p.Reply)


def test_bytes_follow_their_message_as_they_are():
    data = bytes(range(256)) * 5000
    load = p.Load(p.PickledStudy(data, [], {}), False, {}, [], False, 1.0, [])
    sent = [p.Requests([load, load]), p.Requests([])]
    ours, theirs = socket.socketpair()
    with ours, theirs, ThreadPoolExecutor() as threads:
        threads.submit(lambda: [*map(to_worker(ours).send, sent)])
        worker = to_engine(theirs)
        assert [worker.receive(), worker.receive()] == sent
