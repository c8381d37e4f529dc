"""The verdict in words: the same for the terminal, the page and an export."""

from collections.abc import Iterator

from foamrl.report.summary import BETTER, NEGLIGIBLE, NO_GAIN, WORSE, Results, conditions_of, is_flow

HEADLINES = {
    BETTER: "Verdict: better than no control.",
    NO_GAIN: "Verdict: no gain over no control, within the uncertainty.",
    WORSE: "Verdict: worse than no control.",
}
MEASURES = {"return": "return", "reward_mean": "final reward per step"}


def sentences(results: Results) -> list[str]:
    """What was gained, what speaks against it, at what cost, and where it was validated."""
    if not results["validated"]:
        return [_unproven(results), *_divergences(results), _cost(results)]
    return [
        HEADLINES[results["verdict"]],
        _gain(results) + _way_to_steady(results),
        *(f"At {_values(each)}: {each['verdict']}. {_gain(each)}" for each in results.get("range", ())),
        *_caveats(results),
        *_divergences(results),
        f"{_cost(results)} {_protocol(results)}",
    ]


def _values(results: Results) -> str:
    return ", ".join(f"{name} = {value:g}" for name, value in results["parameters"].items())


def _unproven(results: Results) -> str:
    if "solver" in results:
        return (
            f"Not validated: {results['solver']} diverged under the controller, with every time step tried."
        )
    if results["controller"]:
        where = (
            "has run only in the surrogate, which proves nothing" if results["learning"] else "is untested"
        )
        return f"Not validated: the controller {where}."
    return (
        "No controller: this run has a surrogate alone."
        if results["surrogate_errors"]
        else "No controller yet."
    )


def _gain(results: Results) -> str:
    def change(reduction: float) -> str:
        return f"{'down' if reduction >= 0 else 'up'} {abs(reduction):.2%}"

    margin = f"{results['gain']:+.3g} ± {results['uncertainty']:.2g}"
    if not is_flow(results):
        controlled, still = (results[side]["return"] for side in ("controlled", "uncontrolled"))
        return f"Return {controlled:.4g}, against {still:.4g} with no control: {margin}."
    # A flow that hardly oscillates has no fluctuation to speak of.
    swings = results["uncontrolled"]["cl_std"] > 1e-3
    lift = f"lift fluctuation {change(results['lift_fluctuation_reduction'])}, " if swings else ""
    net = results["net_saving"]
    balance = f"net saving {net:.2%}" if net >= 0 else f"a net loss of {-net:.2%} with the actuators' power"
    return f"Drag {change(results['drag_reduction'])}, {lift}{balance}. Reward per step {margin}."


def _way_to_steady(results: Results) -> str:
    if "steady" not in results:
        return ""
    still, controlled = (results[side]["cd_mean"] for side in ("uncontrolled", "controlled"))
    if not (possible := still - results["steady"]["cd"]) > 1e-3 * abs(still):
        return ""
    return f" That is {(still - controlled) / possible:.0%} of the way to the steady flow's drag."


def _caveats(results: Results) -> Iterator[str]:
    still, controlled = results["uncontrolled"], results["controlled"]
    if results["worsened"]:
        figures = {"drag": "cd_mean", "mean lift": "cl_mean", "lift fluctuation": "cl_std"}
        named = (
            f"{name} ({still[figures[name]]:.3f} to {controlled[figures[name]]:.3f})"
            if name in figures
            else name
            for name in results["worsened"]
        )
        yield f"What got worse: {', '.join(named)}."
    if is_flow(results) and not results["settled"]:
        yield "Not settled: the flow was still changing, so a longer validation.duration gives other figures."
    if results["changes"]:
        yield f"Under other conditions than the controller was made for: {conditions_of(results)}."
    if rivals := results.get("rivals"):
        measure = results["judged_by"]
        best = max(rivals, key=lambda rival: rival[measure])
        ahead = best[measure] - controlled[measure] > NEGLIGIBLE * abs(controlled[measure])
        yield (
            f"Controller {best['number']} of this run {'is better' if ahead else 'does no better'} on this "
            f"objective: a {MEASURES[measure]} of {best[measure]:.5g}, against {controlled[measure]:.5g}."
            + (f" `foamrl use DIR {best['number']}` makes it current." if ahead else "")
        )


def _divergences(results: Results) -> Iterator[str]:
    events = results["divergences"]
    if cured := [event for event in events if event["finished"]]:
        finest = max(event["substeps"] for event in cured)
        yield f"{_count(len(cured))} needed down to 1/{finest} of the time step: {cured[0]['cause']}"
    if fatal := [event for event in events if not event["finished"]]:
        yield f"{_count(len(fatal))} diverged for good, and later actions were cut: {fatal[-1]['cause']}"


def _count(episodes: int) -> str:
    return f"{episodes} episode{'s' * (episodes > 1)}"


def _cost(results: Results) -> str:
    if results["given"]:
        return "The policy was made elsewhere, and what it was learned from is not counted here."
    used = (
        f"{results['real_time']:g} s of flow"
        if results["time_unit"] == "s"
        else f"{results['real_steps']:,} real steps"
    )
    if drafted := results.get("draft_time"):
        used += f", {'all' if drafted == results['real_time'] else f'{drafted:g} s'} of it on a draft"
    why = f" It stopped because {results['stopped']}." if results.get("stopped") else ""
    return f"Learned from {used}; {results['wall_seconds']:.0f} s of wall time.{why}"


def _protocol(results: Results) -> str:
    config, unit = results["conditions"]["validation"], results["time_unit"]
    lengths = [e.get("duration", config["duration"]) for e in results["controlled"]["episodes"]]
    length = " to ".join(dict.fromkeys(f"{time:g}" for time in (min(lengths), max(lengths))))
    episodes = f"{_count(len(lengths))} of {length} {unit}"
    scope = f"{episodes}, judged by the last {config['window']:g} {unit}" if is_flow(results) else episodes
    return f"Validated in {results['solver']}: {scope}."
