import gzip
import json
import random
from pathlib import Path

import jsonschema
import pytest

from costtui import InputError
from costtui.engine.analysis.analyser import Analyser, analyse
from costtui.engine.run.follow import open_feed
from costtui.engine.session import schema
from costtui.engine.session.events import Printed, Samples, Session
from costtui.engine.session.files import write_atomically
from costtui.engine.session.store import read_session
from costtui.tui.exports import render

ROOT = Path(__file__).parents[2]
VERSIONS = Path(__file__).parent / "versions"
SAVED = VERSIONS / f"{schema.VERSION}.json"


@pytest.mark.parametrize("version", range(1, schema.VERSION + 1))
def test_a_session_of_every_version_opens_whole(version):
    path = VERSIONS / f"{version}.json"
    raw = json.loads(path.read_text())["events"]
    report = open_feed(path).report()
    assert len(read_session(path).events) == len(raw)
    measured = [point for series in report.series if not series.derived for point in series.points]
    assert sum(p.samples for p in measured) == sum(len(e.get("seconds", [])) for e in raw)
    assert report.status == "complete" and report.budgets and report.tunings


def test_writing_a_session_again_changes_nothing():
    session = read_session(SAVED)
    written = schema.encode_document(session.spec, session.events)
    assert json.loads(written) == json.loads(SAVED.read_text())


def test_the_published_schema_is_current_and_describes_a_real_session():
    published = json.loads((ROOT / "docs" / "session.schema.json").read_text())
    current = json.loads(json.dumps(schema.json_schema()))
    assert published == current, "run: costtui schema > docs/session.schema.json"
    jsonschema.validate(json.loads(SAVED.read_text()), published)


def test_a_report_does_not_depend_on_when_it_was_asked_for():
    saved = read_session(SAVED)
    growing = Session(saved.spec)
    analyser = Analyser(growing)
    for start in range(0, len(saved.events), 17):
        growing.events += saved.events[start : start + 17]
        analyser.report()
    assert render(analyser.report(), "json") == render(analyse(saved), "json")
    assert analyser.report() is analyser.report()


def test_a_session_opens_when_reformatted_or_gzipped(tmp_path):
    text = json.dumps(json.loads(SAVED.read_text()), indent=2, sort_keys=True).replace("\n", "\r\n")
    (tmp_path / "s").write_bytes(gzip.compress(text.encode("utf-8-sig")))
    assert open_feed(tmp_path / "s").session.events == read_session(SAVED).events


def test_a_journal_cut_anywhere_opens_up_to_its_last_whole_line(tmp_path):
    session = read_session(SAVED)
    header, lines = schema.encode_header(session.spec), schema.encode_lines(session.events)
    for cut in random.Random(0).sample(range(len(lines)), 10):
        (tmp_path / "s").write_bytes(header + lines[:cut])
        found = schema.decode((tmp_path / "s").read_bytes())
        assert found.events == session.events[: lines[:cut].count(b"\n")]
        assert analyse(found).status == "running"


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[: len(text) // 2], "cut short"),
        (lambda text: text.replace('"version":2', '"version":99'), "version 99.*upgrade"),
        (lambda text: '{"format":"costtui-session","version":3,"new":1}', "version 3.*upgrade"),
        (lambda text: text.replace('"series":0,', '"series":77,'), "series that it lacks"),
        (lambda text: text.replace('"seconds":[', '"seconds":[-1,'), "negative time"),
        (lambda text: text.replace('"seconds":[', '"seconds":["x",'), "damaged"),
        (lambda text: "# from the cluster\n" + text, "session is damaged"),
        (lambda text: '{"other": "tool"}', "s.json"),
    ],
)
def test_a_bad_session_gets_one_clear_line(tmp_path, damage, message):
    (tmp_path / "s.json").write_text(damage(SAVED.read_text()))
    with pytest.raises(InputError, match=message) as caught:
        open_feed(tmp_path / "s.json")
    assert "\n" not in str(caught.value)


def test_a_session_with_changed_digits_is_refused_or_reported_but_never_crashes(tmp_path):
    original, chance = SAVED.read_bytes(), random.Random(1)
    digits = [at for at, byte in enumerate(original) if chr(byte).isdigit()]
    opened = 0
    for _ in range(30):
        data = bytearray(original)
        for at in chance.sample(digits, 3):
            data[at] = chance.choice(b"0123456789e-")
        (tmp_path / "s").write_bytes(data)
        try:
            opened += bool(render(open_feed(tmp_path / "s").report(), "text"))
        except InputError:
            continue
    assert opened > 5


def test_opening_a_session_does_not_run_its_source(tmp_path):
    saved = json.loads(SAVED.read_text())
    declared = next(event for event in saved["events"] if event["event"] == "declared")
    declared["study"]["source"] = f"open({str(tmp_path / 'ran')!r}, 'w')"
    (tmp_path / "s.json").write_text(json.dumps(saved))
    assert open_feed(tmp_path / "s.json").report().series
    assert not (tmp_path / "ran").exists()


def test_text_that_is_not_unicode_does_not_cost_the_samples():
    session = read_session(SAVED)
    events = [*session.events[:-1], Printed(text="caf\udce9"), session.events[-1]]
    again = schema.decode(schema.encode_document(session.spec, events))
    assert again.events[-2].text == "caf?"
    assert any(isinstance(event, Samples) for event in again.events)


def test_an_existing_file_is_replaced_only_when_asked(tmp_path):
    write_atomically(tmp_path / "a", b"first")
    with pytest.raises(InputError, match="exists"):
        write_atomically(tmp_path / "a", b"second")
    assert [(path.name, path.read_bytes()) for path in tmp_path.iterdir()] == [("a", b"first")]
    write_atomically(tmp_path / "a", b"third", overwrite=True)
    assert (tmp_path / "a").read_bytes() == b"third"
