"""What `wherenext models` prints. Two figures are compared only if they are of the same events."""

from collections.abc import Sequence
from typing import Any

from wherenext.cli.options import print_json
from wherenext.common import clock
from wherenext.common.console import print_table
from wherenext.domain.kinds import TaskName
from wherenext.errors import UnreadableFormat
from wherenext.registry.bundle import DEFAULT_MODELS
from wherenext.registry.deployment import CONTROL
from wherenext.registry.model_store import HIT_RATES, LAST_RUN, ModelStore

Entry = dict[str, Any]
_SIDES = ("trial", "live")


def print_bundles(store: ModelStore, as_json: bool) -> None:
    rates = store.report(HIT_RATES)
    listed = [entry for task in DEFAULT_MODELS for entry in _entries(store, task, rates)]
    if as_json:
        print_json(listed)
        return
    print_table(
        ("Task", "Version", "State", "Data", "Lead in MRR@10 at its own check"),
        (
            (e["task"], e["version"], e["state"], e.get("data", ""), _closest_rival(e["check"]))
            for e in listed
        ),
    )
    notes = [_why_held_back(entry["check"]) for entry in listed if entry["state"] == "held back"]
    notes += (
        f"The trainer's last run tried no {each['model']}: {each['reason']}."
        for each in store.report(LAST_RUN).get("decisions", [])
        if each["action"] == "waiting"
    )
    print("".join(f"{note}\n\n" for note in notes), end="")
    _print_hit_rates(rates)
    for trial in rates.get("trials", []):
        _print_trial(trial)


def print_trained(store: ModelStore, as_json: bool, versions: Sequence[str]) -> None:
    """Bundles of one run, whose held-out events are the same."""
    listed = [e for t in DEFAULT_MODELS for e in _entries(store, t, {}) if e["version"] in versions]
    if as_json:
        print_json(listed)
        return
    print_table(
        ("Task", "Version", "State", "Data", "Held-out MRR@10"),
        (
            (
                *(entry["task"], entry["version"], entry["state"], entry["data"]),
                f"{entry['metrics']['mrr@10']:.3f}" if entry["metrics"] else "",
            )
            for entry in listed
        ),
    )


def _entries(store: ModelStore, task: TaskName, report: dict[str, Any]) -> list[Entry]:
    def of(part: str, version: str) -> list[dict[str, Any]]:
        return [e for e in report.get(part, []) if (e["task"], e["version"]) == (task, version)]

    state, decisions = store.deployment(task), store.decisions(task)
    checks = {d.version: d for d in decisions if d.action in ("won", "held back")}
    states = {
        **{version: "held back" for version, d in checks.items() if d.action == "held back"},
        **{d.version: "was live" for d in decisions if d.action in ("trained", "promoted")},
        **dict.fromkeys(state.history, "was live"),
        state.trial: f"trial, {state.share:.0%}",
        state.live: "live, held" if state.is_held else "live",
    }
    has_control = state.trial == CONTROL or bool(of("rates", CONTROL))
    entries = []
    for version in store.versions(task) + [CONTROL] * has_control:
        entry = {
            "task": task,
            "version": version,
            "live": version == state.live,
            "state": states.get(version, ""),
            "check": checks[version].model_dump() if version in checks else None,
            **next(iter(of("rates", version)), {"followed": 0, "hits": 0}),
            "surfaces": of("surfaces", version),
            "trial": next(iter(of("trials", version)), None),
        }
        try:
            entry |= store.manifest(task, version).model_dump() if version != CONTROL else {}
        except UnreadableFormat:
            entry["state"] = "unreadable"
        entries.append(entry)
    return entries


def _closest_rival(check: dict[str, Any] | None) -> str:
    if not check or not (leads := check["figures"].get("lead")):
        return ""
    rival = min(leads, key=lambda name: leads[name]["low"])
    return f"{_signed(leads[rival]['mean'], leads[rival])} over {rival}"


def _why_held_back(check: dict[str, Any]) -> str:
    figures, why = check["figures"], f"{check['version']} was held back: {check['reason']}."
    if not (scores := figures.get("mrr@10")):
        return why
    listed = ", ".join(
        f"{name} {scores[name]:.3f}" for name in sorted(scores, key=scores.get)[::-1]
    )
    return f"{why} MRR@10 on the same {figures['labels']:,} labels: {listed}."


def _print_hit_rates(report: dict[str, Any]) -> None:
    surfaces = report.get("surfaces", [])
    named = {rate["task"] for rate in surfaces if rate["surface"]}
    rates = report.get("rates", []) + [rate for rate in surfaces if rate["task"] in named]
    if rates:
        print_table(
            ("Task", "Surface", "Version", "Days (UTC)", "Served", "Hit rate of followed"),
            (
                (
                    *(rate["task"], _surface(rate.get("surface")), rate["version"] or "fallback"),
                    _days(rate["first_micros"], rate["last_micros"]) if "served" in rate else "",
                    f"{rate['served']:,}" if "served" in rate else "",
                    f"{rate['hits'] / rate['followed']:.3f} of {rate['followed']:,}"
                    if rate["followed"]
                    else "",
                )
                for rate in sorted(rates, key=lambda rate: rate["task"])
            ),
            "Sampled lists of the last week. Rows differ in their users and days: only a trial "
            "compares versions.",
        )


def _print_trial(trial: dict[str, Any]) -> None:
    end = f"to {_day(trial['end_micros'])}" if trial["end_micros"] else "on"
    title = (
        f"Trial of {trial['version']} for {trial['task']}, with {trial['share']:.0%} of users, "
        f"from {_day(trial['start_micros'])} {end}"
    )
    if not (lifts := trial["lifts"]):
        print(f"{title}: no lift yet, as that takes sampled lists on both sides.\n")
        return
    has_surfaces = any(each["surface"] for each in lifts)
    print_table(
        ("Surface", "Hits of", "Trial (users)", "Live (users)", "Lift (95% interval)", "So it is"),
        (
            (
                *(_surface(each["surface"]), each["of"]),
                *(f"{each[side]['rate']:.3f} ({each[side]['users']:,})" for side in _SIDES),
                _signed(each["lift"], each),
                "better" if each["low"] > 0 else "worse" if each["high"] < 0 else "within noise",
            )
            for each in lifts
            if has_surfaces or each["surface"] is None
        ),
        f"{title}. Users weigh equally.",
    )


def _surface(name: str | None) -> str:
    return "(all)" if name is None else name or "(unnamed)"


def _signed(value: float, interval: dict[str, Any]) -> str:
    return f"{value:+.3f} ({interval['low']:+.3f} to {interval['high']:+.3f})"


def _days(first: int, last: int) -> str:
    return " to ".join(dict.fromkeys((_day(first)[5:], _day(last)[5:])))


def _day(micros: int) -> str:
    return clock.iso(micros)[:10]
