"""What the top of a report says, from made events."""

from made_results import modal_table, modes
from modetrack.replay.notices import notices, verdict
from modetrack.replay.summary import Summary
from modetrack.results import Event
from modetrack.settings import StreamSettings


def told(*events):
    summary = Summary("deck", table=modal_table([2, 4, 6, 8], [[1]] * 4), end_s=100.0)
    summary.add([modes(100.0, 2, 4, 6, 8)])
    summary.add(
        [Event(time_s, time_s, kind, detail, mode) for time_s, kind, detail, mode in events]
    )
    return notices(summary, StreamSettings(), (), None), verdict(summary)


def test_every_alarm_is_told_with_its_latest_size_also_after_it_has_cleared():
    passing = [(n, kind, "mode 2 dips", 2) for n in range(9) for kind in ("alarm", "alarm_cleared")]
    found, changed = told(
        (1, "baseline_learned", "", 3),
        (99, "baseline_learned", "", 4),  # too late to judge anything
        *passing,
        (20, "alarm", "mode 1 fell by 2.9%", 1),
        (30, "alarm_updated", "mode 1 fell by 4.0%", 1),
    )
    assert str(found[0]) == "Alarm at 20.0 s: mode 1 fell by 4.0%"
    assert [notice.title for notice in found[1:]] == [f"Alarm at {n}.0 s" for n in range(9)]
    assert "It ended at 8.0 s" in found[-1].text
    assert [sentence.split(": ")[1][:6] for sentence in changed] == [
        f"mode {n}" for n in range(1, 5)
    ]
    assert [sentence[:5] for sentence in changed] == ["Yes. ", "In al", "No ch", "Not j"]


def test_each_strong_event_is_told_before_the_alarms_with_its_own_modes():
    found, _ = told(
        (5, "alarm", "mode 1 fell", 1),
        (10, "shaking", "fell by 20 %", 1),
        (10, "shaking", "the main shock", None),
        (60, "shaking", "an aftershock", None),
        (60, "shaking", "fell by 2 %", 2),
    )
    assert [(notice.text, notice.details) for notice in found[:2]] == [
        ("the main shock", ["mode 1: fell by 20 %"]),
        ("an aftershock", ["mode 2: fell by 2 %"]),
    ]
