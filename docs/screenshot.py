"""Makes docs/screenshot.svg from a real run: python docs/screenshot.py [PRESET]"""

import asyncio
import re
import socket
import sys
import tempfile
from pathlib import Path

from costtui.engine.run.run import Run, make_spec
from costtui.engine.session.spec import Options
from costtui.tui.app.application import THEMES, Application

SIZE = (112, 34)


async def photograph(run):
    app = Application(run)
    async with app.run_test(size=SIZE) as pilot:
        app.theme = THEMES["dark"]
        await pilot.pause(0.5)
        return app.export_screenshot(title=f"costtui run {run.session.spec.target}", simplify=True)


def main(preset="jax-dispatch"):
    with tempfile.TemporaryDirectory() as folder:
        run = Run(make_spec(preset, Options(max_time=40)), Path(folder, "session.json"))
        run.start()
        run.wait()
        if run.error:
            sys.exit(run.error)
        svg = asyncio.run(photograph(run))
    # A README's images may not load fonts, so it falls back on the reader's own.
    svg = re.sub(r"@font-face \{.*?\}", "", svg, flags=re.DOTALL)
    shown = "".join(re.findall(r">([^<]*)</text>", svg))
    assert socket.gethostname() not in shown and folder not in shown
    Path(__file__).with_suffix(".svg").write_text(svg, encoding="utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
