"""Logs as rigs and spreadsheets leave them."""

from datetime import datetime, timedelta

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from foamrl import InputError
from foamrl.data.tables import Table


def assert_is_the_rig(episode, columns, steps=250):
    assert episode.steps == steps and episode.spec.sensors == ("p1", "p2")
    assert episode.sensors == pytest.approx(np.c_[columns["p1"], columns["p2"]][: steps + 1], abs=1e-4)
    assert episode.actions[:, 0] == pytest.approx(columns["omega"][1 : steps + 1] / 5, abs=1e-4)


def with_clock(columns, name, times):
    return {name: times} | {key: values for key, values in columns.items() if key != "time"}


@pytest.mark.parametrize(
    ("name", "units", "seconds"),
    [
        ("Time (minutes)", None, 60),
        ("time [hr]", None, 3600),
        ("Time in hours", None, 3600),
        ("time(ms)", None, 1e-3),
        ("time_us", None, 1e-6),
        ("t [µs]", None, 1e-6),
        ("t/min", None, 60),
        ("timeMs", None, 1e-3),
        ("Timestamp [ns]", None, 1e-9),
        ("time_s", None, 1),
        ("time", "msec,rad/s,1,Pa,Pa\n", 1e-3),
        ("time", "[Hours],,,,\n", 3600),
        ("time", "# min,rad/s,-,Pa,Pa\n", 60),
    ],
)
def test_times_are_read_in_their_unit(read, rig, as_lines, name, units, seconds):
    lines = as_lines(with_clock(rig(), name, rig()["time"] / seconds), "{:.12g}")
    assert_is_the_rig(read([lines[0], units or "", *lines[1:]]), rig())


def test_an_unclear_unit_of_time_is_named(read, rig, as_lines):
    header, *rows = as_lines(rig())
    with pytest.raises(InputError, match="line 2: 'm' is not a known unit of time"):
        read([header, "m,rad/s,-,Pa,Pa\n", *rows])
    with pytest.raises(InputError, match="both in s and in min"):
        read([header.replace("time", "time [s]"), "min,rad/s,-,Pa,Pa\n", *rows])


def test_arrays_have_units_of_time_too(read, rig, tmp_path):
    milliseconds = 40 * np.arange(251)
    for name, times in [("time_ms", milliseconds), ("time", milliseconds.astype("datetime64[ms]"))]:
        np.savez(tmp_path / "a.npz", **with_clock(rig(), name, times))
        assert_is_the_rig(read(tmp_path / "a.npz"), rig())


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%dT%H:%M:%S.%fZ",
        "%Y-%m-%d %H:%M:%S.%f+01:00",
        '"%d.%m.%Y %H:%M:%S,%f"',
        "%m/%d/%Y %I:%M:%S.%f %p",
        "%H:%M:%S.%f",
    ],
)
def test_timestamps_are_read_across_midnight(read, rig, form):
    stamps = [
        (datetime(2026, 1, 31, 23, 59, 55) + timedelta(seconds=t)).strftime(form) for t in rig()["time"]
    ]
    assert_is_the_rig(read(with_clock(rig(), "Timestamp", stamps)), rig())


def test_a_gap_or_repeat_in_epoch_times_is_named_by_its_line(read, rig, as_lines):
    lines = as_lines(rig() | {"time": 1_767_000_000.12 + rig()["time"]})
    assert_is_the_rig(read(lines), rig())
    with pytest.raises(InputError, match=r"gap from t = 1767000004.08 to 1767000004.32 \(line 102\)"):
        read(lines[:101] + lines[106:])
    with pytest.raises(InputError, match=r"1767000004.08 \(line 102\) follows 1767000004.08 \(line 101\)"):
        read(lines[:101] + lines[100:])


@pytest.mark.parametrize("column", [0, 2, 5])
@pytest.mark.parametrize(
    "notes",
    [
        {100: '"valve opened'},
        {100: '"valve opened', 103: 'closed"'},
        {0: '"start', 100: '2" hose', 250: '"'},
        {100: '"two\nlines, with ""quotes"""'},
    ],
)
def test_quotes_in_remarks_lose_no_rows(read, rig, notes, column):
    columns = list(rig().items())
    columns.insert(column, ("note", [notes.get(row, "ok") for row in range(251)]))
    assert_is_the_rig(read(dict(columns)), rig())


@given(st.lists(st.integers(0, 10**4), min_size=1, max_size=2))
def test_stray_quotes_anywhere_change_nothing_or_are_named(tmp_path_factory, places):
    path = tmp_path_factory.getbasetemp() / "quotes.csv"
    text = "".join(f"{k}.5,ok,{k * k}.25,ok\n" for k in range(12))
    for place in places:
        text = text[: place % len(text)] + '"' + text[place % len(text) :]
    path.write_text("time,before,p,after\n" + text)
    try:
        series = Table(path, "time").read(["p"])["p"]
    except InputError as error:
        assert int(str(error).split(", line ")[1].split(":")[0]) - 2 in [
            index for index, line in enumerate(text.splitlines()) if '"' in line
        ]
    else:
        assert series.values.tolist() == [k * k + 0.25 for k in range(12)]


@pytest.mark.parametrize("form", ["{:.6f}", "{:.5e}", "{:.6g}", "{:.0f}"])
@pytest.mark.parametrize("last", [101325.0, -0.301012])
def test_a_last_line_cut_anywhere_is_left_out_and_a_whole_one_is_kept(
    read, rig, as_lines, form, last, caplog
):
    values = [form.format(value) for value in last * (1 + np.linspace(0.2, 0, 251) * np.cos(np.arange(251)))]
    *lines, final = as_lines(rig() | {"p2": values})
    for length in range(1, len(final) - 1):
        assert read([*lines, final[:length]]).steps == 249, final[:length]
    assert "line 252 may be half-written" in caplog.text
    assert read([*lines, final[:-1]]).sensors[-1, 1] == pytest.approx(float(values[-1]))
    assert read([*lines, final[:-3]], sensors=["p1"]).steps == 250


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("index", np.arange(251)),
        ("k", 1000 - np.arange(251)),
        ("pkt", np.arange(251) % 16),
        ("host", 1.767e9 + 0.04 * np.arange(251) + 0.01 * np.sin(np.arange(251) ** 2)),
        ("secs", np.arange(251) // 25),
        ("dt [ms]", 40 + np.sin(np.arange(251))),
        ("Cd_front", np.sin(np.arange(251))),
        ("Cl(f)", np.sin(np.arange(251))),
        ("Drag force [N]", np.sin(np.arange(251))),
        ("Fy", np.sin(np.arange(251))),
    ],
)
def test_counters_clocks_and_forces_are_sensors_only_if_listed(read, rig, name, values):
    assert_is_the_rig(read({name: values} | rig()), rig())
    assert read({name: values} | rig(), sensors=[name]).sensors[:, 0] == pytest.approx(
        values, abs=1e-5, rel=1e-6
    )


def test_sensors_that_only_resemble_counters_are_kept(read, rig):
    time = rig()["time"]
    sensors = {"T": 20 + time + np.sin(9 * time), "adc": np.round(3 * np.sin(time)), "p_step": np.exp(-time)}
    assert read(sensors | rig()).spec.sensors == ("adc", "p1", "p2", "p_step", "T")


def test_windows_1252_is_named_where_it_matters(read, rig, as_lines):
    def saved(old, new):
        return "".join(as_lines(rig())).replace(old, new).encode("cp1252")

    assert_is_the_rig(read(saved("p2", "p2 (°C)")), rig())
    assert read(saved("p2", "Düse"), sensors=["p1"]).steps == 250
    for old, new, settings in [
        ("p2", "Düse", {}),
        ("p2", "Düse", {"sensors": ["Düse"]}),
        ("time", "time [µs]", {}),
    ]:
        with pytest.raises(InputError, match=r"log0\.csv.*Windows-1252\. Save it as CSV UTF-8"):
            read(saved(old, new), **settings)
