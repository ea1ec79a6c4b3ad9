"""Whether a model is worth serving, in plain words."""

from dataclasses import dataclass
from typing import Literal

from wherenext.models.evaluation.evaluate import FALLBACK, Evaluation, ViewResult
from wherenext.models.recommend.task import AS_SERVED
from wherenext.models.training.metrics import Estimate

_FEWEST_USERS = 20  # with fewer, a bootstrap's interval is too narrow to be trusted

Outcome = Literal["ahead", "within noise", "behind", "too few users"]
_WORDS: dict[Outcome, tuple[str, str]] = {
    "ahead": ("{} is worth serving here.", "That is beyond noise"),
    "within noise": ("{} is not shown to be worth serving here.", "That is within noise"),
    "behind": ("{} is not worth serving here.", "That is beyond noise"),
    "too few users": ("There is too little data to judge {}.", "That rests on too few users"),
}


@dataclass(frozen=True)
class Standing:
    """A model's MRR@10 in one view, beside that of the best rival there."""

    view: str
    labels: int
    users: int
    score: float
    rival: str
    rival_score: float
    lead: Estimate
    outcome: Outcome


@dataclass(frozen=True)
class Verdict:
    model: str
    outcome: Outcome
    headline: str
    explanation: str
    standings: list[Standing]


def verdict_of(evaluation: Evaluation) -> Verdict | None:
    """On the first model that was named. None without both a model and a rival."""
    views = evaluation.views
    deciding = AS_SERVED if AS_SERVED in views else next(iter(views))
    if not (model := next(iter(views[deciding].over_best_baseline), None)):
        return None
    standings = {name: _standing(model, name, view) for name, view in views.items()}
    main = standings[deciding]
    headline, noise = _WORDS[main.outcome]
    sentences = [
        f"Its MRR@10 is {main.score:.3f} ({deciding}), and the best rival, {main.rival}, has "
        f"{main.rival_score:.3f}: {abs(main.lead.mean):.3f} "
        f"{'less' if main.lead.mean >= 0 else 'more'}.",
        f"{noise}: the lead's 95% interval is {main.lead.low:+.3f} to {main.lead.high:+.3f}, over "
        f"{main.labels:,} labels from {main.users:,} users.",
    ]
    if main.rival != FALLBACK and (fallback := views[deciding].models.get(FALLBACK)):
        sentences.append(
            f"The fallback, which answers until a model is live, has {fallback['mrr@10'].mean:.3f}."
        )
    if len(views) > 1:
        outcomes = [each.outcome for each in standings.values()]
        sentences.append(
            f"Of the {len(views)} views, it is ahead in {outcomes.count('ahead')} and behind in "
            f"{outcomes.count('behind')}."
        )
    explanation = " ".join(sentences)
    return Verdict(model, main.outcome, headline.format(model), explanation, [*standings.values()])


def _standing(model: str, name: str, view: ViewResult) -> Standing:
    rival, lead = str(view.best_baseline), view.over_best_baseline[model]["mrr@10"]
    outcome: Outcome = "ahead" if lead.low > 0 else "behind" if lead.high < 0 else "within noise"
    return Standing(
        view=name,
        labels=view.labels,
        users=view.users,
        score=view.models[model]["mrr@10"].mean,
        rival=rival,
        rival_score=view.models[rival]["mrr@10"].mean,
        lead=lead,
        outcome=outcome if view.users >= _FEWEST_USERS else "too few users",
    )
