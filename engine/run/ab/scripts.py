"""The events of `costtui ab --watch`: two versions of a script are trials that take turns."""

import contextlib
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

from ...session.events import Declared, Remark
from ...session.spec import Spec
from ..isolation.trial import Command, Trial
from ..janitor import Janitor
from ..source import RunTools
from ..watch.runner import Launch, Watching
from ..watch.script import Starter
from ..watch.source import find_function, plan_runs
from ..workers.output import Log
from .versions import Version, Versions


class ScriptPairSource:
    file = None
