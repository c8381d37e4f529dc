import io
from dataclasses import replace

from PIL import Image

from foamrl import load_episode
from foamrl.report.fields import wakes
from foamrl.systems.episode import SETTLED


def test_the_film_goes_on_after_the_uncontrolled_episode_has_settled(finished_run):
    whole = load_episode(next(finished_run.glob("validation/*.h5")))
    short = replace(whole.part(-20), ending=SETTLED)
    film = Image.open(io.BytesIO(wakes({"Uncontrolled": short, "Controlled": whole})))
    assert film.n_frames == whole.steps + 1 > 21
