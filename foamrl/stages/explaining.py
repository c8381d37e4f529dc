"""The explanation of one of a run's controllers, as files beside its results."""

import json

from foamrl.errors import InputError
from foamrl.report.explanation import Shown, pictures
from foamrl.report.summary import BETTER, EXPLANATION, MATRICES, Results, is_flow
from foamrl.runs.folder import RunFolder
from foamrl.runs.policies import Feedback
from foamrl.storage import FORMAT_VERSION, atomic, write_text

# The share of the lift's fluctuation that has to go, for the real flow to be taken as at rest.
CALMED = 0.8
# Beyond this many recurrent cells and latent values in all, it takes too long for every report.
QUICK_STATES = 300


def is_due(run: RunFolder, results: Results) -> bool:
    """Whether a report has it without being asked: of a flow's controller that works, or one for a rig."""
    if not (results["learning"] and results["controller"]) or results["changes"]:
        return False
    config, conditions = results["learning"]["surrogate"], results["conditions"]
    wanted = "sources" in conditions["system"] or (is_flow(results) and results["verdict"] == BETTER)
    quick = config["dynamics"]["members"] * (config["dynamics"]["cells"] + config["latent"]) <= QUICK_STATES
    asked = (run.folder / results["folder"] / EXPLANATION).exists()
    return asked or (wanted and quick and not conditions["objective"]["function"])


def write_explanation(run: RunFolder, results: Results) -> Shown:
    from scipy.io import savemat

    from foamrl.control.controller import Controller
    from foamrl.control.explanation import explain
    from foamrl.stages.holdout import usable_episodes
    from foamrl.surrogate.model import Surrogate
    from foamrl.surrogate.training import threads

    record, place = run.controller(results["number"]), run.folder / results["folder"]
    if not (record.surrogate and isinstance(record.policy, Feedback)):
        raise InputError(f"Controller {results['number']} was not learned in a surrogate of {run.folder}.")
    episodes = list(usable_episodes(run, record.data).values())
    with threads(1):
        found = explain(
            Surrogate.load(run.folder / record.surrogate.file),
            Controller.load(run.folder / record.policy.file),
            episodes,
            record.restored(),
            calm=results.get("lift_fluctuation_reduction", 1) > CALMED,
        )
    figures = {"format_version": FORMAT_VERSION, "number": results["number"], **found.figures}
    write_text(place / EXPLANATION, json.dumps(figures, indent=1))
    with atomic(place / MATRICES) as draft:
        savemat(draft, found.matrices)
    return Shown(figures, pictures(figures, found.poles, found.mode, episodes[0]))
