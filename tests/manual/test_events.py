"""The manual's list of events is the program's."""

import re
from typing import get_args

from modetrack.results import EventKind
from support import ROOT


def test_the_manual_lists_every_kind_of_event_once():
    cells = re.findall(r"^\| (`.*?) \|", (ROOT / "docs/events.md").read_text(), re.M)
    assert sorted(re.findall(r"`(\w+)`", " ".join(cells))) == sorted(get_args(EventKind))
