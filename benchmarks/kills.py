"""`kill -9` a `--quick` run at random moments, resume it, and compare it with one that was left alone.

python benchmarks/kills.py FOLDER [KILLS]
"""

import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import foamrl

COMPARED = ("controller", "controlled", "uncontrolled", "rounds", "training", "surrogate_errors")


def command(folder):
    return [sys.executable, "-m", "foamrl", "run", "cylinder", "--quick", "--out", folder]


def finished(folder):
    return {
        path: path.stat().st_mtime_ns
        for path in [*folder.glob("*/*.h5"), *folder.glob("models/*.safetensors")]
    }


def working_in(scratch):
    return [link for link in Path("/proc").glob("[0-9]*/cwd") if os.path.realpath(link).startswith(scratch)]


def kill_and_resume(folder, straight, kills, longest):
    """Returns the number of finished files at each kill. A run that ends is checked and begun anew."""
    chance, landed = random.Random(0), []
    with tempfile.TemporaryDirectory() as scratch:
        environment = {**os.environ, "TMPDIR": scratch}
        while True:
            before = finished(folder)
            with subprocess.Popen(
                command(folder), env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
            ) as run:
                try:
                    assert run.wait(chance.uniform(0.5, longest) if len(landed) < kills else 380) == 0
                except subprocess.TimeoutExpired:
                    run.kill()
                    landed.append(len(finished(folder)))
                    assert len(landed) <= kills, "the last resume did not finish"
            deadline = time.monotonic() + 10
            while working_in(scratch):
                assert time.monotonic() < deadline, "a solver outlived the run"
                time.sleep(0.05)
            assert before.items() <= finished(folder).items(), "finished work was lost or redone"
            assert all(foamrl.load_episode(path).ending == "time limit" for path in folder.glob("*/*.h5"))
            if run.returncode == 0:
                ours, theirs = (
                    json.loads((place / "results.json").read_text()) for place in (folder, straight)
                )
                assert all(ours[key] == theirs[key] for key in COMPARED), "the results differ"
                if len(landed) == kills:
                    return landed
                shutil.rmtree(folder)


if __name__ == "__main__":
    place = Path(sys.argv[1])
    place.mkdir(parents=True)
    began = time.monotonic()
    subprocess.run(command(place / "straight"), check=True, capture_output=True, timeout=900)
    # Long enough for every stage to finish now and then, so that the kills spread over the whole run.
    longest, kills = 0.45 * (time.monotonic() - began), int(sys.argv[2]) if sys.argv[2:] else 20
    found = kill_and_resume(place / "killed", place / "straight", kills, longest)
    print(f"Finished files at each kill, of {len(finished(place / 'straight'))}: {found}")
    print("No solver was left, nothing finished was lost, and the results are the same.")
