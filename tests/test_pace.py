"""What is said of the time that work takes."""

import foamrl
from foamrl import pace
from foamrl.commands.estimate import estimate
from foamrl.runs.writing import open_run


def test_long_work_notes_the_time_left_in_a_file_once_a_minute(tmp_path, monkeypatch):
    clock = iter(range(0, 1000, 40))
    with open_run(tmp_path) as run:
        monkeypatch.setattr(pace.time, "monotonic", lambda: next(clock))
        with run.task("Collecting", 100) as move:
            for _ in range(4):
                move()
        monkeypatch.undo()
    lines = [line.split(maxsplit=2)[2] for line in (tmp_path / "progress.log").read_text().splitlines()]
    assert lines == ["Collecting: 2% done, up to 65 min left", "Collecting: 4% done, up to 64 min left"]


def test_an_estimate_counts_learning_and_validation_and_says_what_shortens_a_long_run():
    settings = {"workers": 1, "rounds.budget": 10, "validation": {"episodes": 2, "duration": 5}}
    experiment = foamrl.load_experiment("cylinder", settings)
    quick, slow = (estimate(experiment, 1000, 0.5, seconds, seconds) for seconds in (2, 720))
    assert "Expect 60 s" in quick and "Expect 6 h" in slow
    assert "system.ranks" in slow and "system.ranks" not in quick


def test_a_time_under_a_second_is_not_called_zero():
    assert [pace.in_words(seconds) for seconds in (0.23, 0.99, 1.2, 100)] == ["0.2 s", "1 s", "1 s", "2 min"]
