"""`costtui doctor --self-test`: its table, its JSON, and the file for a bug report."""

import json
from collections import Counter
from dataclasses import asdict
from pathlib import Path

from ...engine.run.doctor import examine
from ...engine.run.self_checks import SelfCheck
from ...engine.run.self_test import SelfTest, run_self_test
from ...engine.session import schema
from ...engine.session.files import check_writable, write_atomically
from ...engine.session.spec import Options
from ..document.blocks import Column, Table, make_table
from .streams import Status, emit, print_tables, tell

_MARKS = {"pass": "ok", "fail": "WRONG", "skipped": "skipped"}


def self_test(
    options: Options,
    format: str,
    output: Path | None,
    overwrite: bool,
    ascii: bool,
) -> Status:
    if output:
        check_writable(output := output.expanduser(), overwrite)
    try:
        result = run_self_test(options, announce=lambda name: tell(f"Checking {name}..."))
    except KeyboardInterrupt:
        tell("The self-test was interrupted.")
        return Status.INTERRUPTED
    if format == "json":
        emit(json.dumps({"checks": list(map(asdict, result.checks))}, indent=2) + "\n")
    else:
        print_tables(_tables(result.checks, saved=output is not None), ascii)
    if output:
        write_atomically(output, _bug_report(result, options.python), overwrite)
        tell(f"Saved {output}", ascii)
    return Status.MATCHED if result.failed else Status.DONE


def _tables(checks: list[SelfCheck], saved: bool) -> list[Table]:
    tables = []
    for framework in dict.fromkeys(check.framework for check in checks):
        own = [check for check in checks if check.framework == framework]
        title = f"{framework} on {own[0].device}" if own[0].device else framework
        rows, reasons = [], dict[str, list[str]]()
        for check in own:
            name = check.name.removeprefix(f"{framework} ")
            rows.append([_MARKS[check.verdict], name, check.expected, check.measured or ""])
            if check.reason:
                reasons.setdefault(check.reason, []).append(name)
        notes = [
            f"{'Every check' if len(names) == len(own) else ', '.join(names)}: {why.rstrip('.')}."
            for why, names in reasons.items()
        ]
        columns = [Column(""), Column("check"), Column("expected"), Column("measured", sparse=True)]
        tables.append(make_table("checks", title, columns, rows, notes))
    count = Counter(check.verdict for check in checks)
    notes = [f"{count['pass']} right, {count['fail']} wrong, {count['skipped']} skipped."]
    if count["fail"]:
        file = "the saved file" if saved else "the file that `-o FILE` saves"
        notes.append(f"Do not rely on such figures on this node. Please report it, with {file}.")
    return [*tables, make_table("self-test", "Self-test", notes=notes)]


def _bug_report(result: SelfTest, python: str | None) -> bytes:
    """The checks, what `doctor` says of the node, and each run's whole session."""
    sessions = {
        framework: json.loads(schema.encode_document(session.spec, session.events))
        for framework, session in result.sessions.items()
    }
    checks, node = list(map(asdict, result.checks)), list(map(asdict, examine(python)))
    return json.dumps({"checks": checks, "node": node, "sessions": sessions}).encode() + b"\n"
