import pytest

from modetrack import InputError
from modetrack.roles import assign_roles
from modetrack.settings import StreamSettings
from modetrack.stage import Layout


def roles(names, remembered=None, **settings):
    layout = assign_roles(100.0, names.split(), None, StreamSettings(**settings), remembered)
    return tuple(" ".join(names) for names in (layout.responses, layout.forces, layout.context))


@pytest.mark.parametrize(
    ("channels", "expected"),
    [
        ("a1 a2", ("a1 a2", "", "")),
        ("Force Voltage a1 deck_temp", ("a1", "Force", "deck_temp")),
        ("Voltage_0 Voltage_1", ("Voltage_0 Voltage_1", "", "")),
        ("force1 force2", ("force1 force2", "", "")),
        ("force Voltage", ("Voltage", "force", "")),
        ("reinforced attempt", ("reinforced attempt", "", "")),
    ],
)
def test_names_give_the_roles(channels, expected):
    assert roles(channels) == expected


def test_settings_come_before_a_model_and_a_model_before_names():
    model = Layout(100.0, ("a", "force"), ("b",))
    assert roles("a b force", model) == ("a force", "b", "")
    assert roles("a b force", model, channels=("a",)) == ("a", "b", "")
    assert roles("a b force", channels=("force",), context=("b",)) == ("force", "", "b")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"channels": ("c",)}, "no channel 'c'.*settings.*'a', 'b'"),
        ({"remembered": Layout(100.0, ("c",))}, "no channel 'c'.*model"),
        ({"channels": ("a",), "force": ("a",)}, "'a' is named twice"),
        ({"force": ("a",), "context": ("b",)}, "--channels"),
    ],
)
def test_impossible_roles_are_refused_with_the_cause(settings, message):
    with pytest.raises(InputError, match=message):
        roles("a b", **settings)


@pytest.mark.parametrize(("name", "unit"), [("Deg C", ""), ("T1 [°C]", ""), ("probe", "degF")])
def test_a_unit_of_temperature_marks_context(name, unit):
    layout = assign_roles(100.0, ("Ax", name, "tilt [deg]"), ("g", unit, ""), StreamSettings())
    assert (layout.responses, layout.context) == (("Ax", "tilt [deg]"), (name,))


def test_a_channel_is_found_without_its_unit_unless_that_is_ambiguous():
    channels = ("ACC01_z [g]", "a (g)", "a (V)")
    layout = assign_roles(100.0, channels, None, StreamSettings(channels=("ACC01_z", "a (V)")))
    assert layout.responses == ("ACC01_z [g]", "a (V)")
    with pytest.raises(InputError, match="no channel 'a'"):
        assign_roles(100.0, channels, None, StreamSettings(channels=("a",)))
