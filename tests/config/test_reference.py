"""The list of settings."""

import tomllib

import pytest

from foamrl import InputError, load_experiment
from foamrl.config.reference import settings_about


def test_every_setting_has_a_meaning():
    assert [setting.key for setting in settings_about([]) if not setting.meaning] == []


def test_the_defaults_are_what_an_experiment_gets_when_they_are_typed_in():
    own = ("name", "objective", "validation.window")
    listed = [s for s in settings_about(["every experiment"]) if s.default and not s.key.startswith(own)]
    typed = {s.key: tomllib.loads(f"v = {s.default}")["v"] for s in listed}
    assert len(typed) > 50 and load_experiment("cylinder", typed) == load_experiment("cylinder")


def test_words_narrow_the_list_in_any_case():
    assert [setting.key for setting in settings_about(["ROUNDS.", "excitation included"])] == [
        "rounds.budget"
    ]
    with pytest.raises(InputError, match="No setting mentions 'zebra'"):
        settings_about(["zebra"])
