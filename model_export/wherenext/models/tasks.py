"""The tasks, by name."""

from wherenext.domain.kinds import TaskName
from wherenext.models.recommend.task import RecommendTask
from wherenext.models.suggest.task import SuggestTask
from wherenext.models.training.task import ModelSpec, Task, parse_spec

TASKS: dict[TaskName, type[Task]] = {"recommend": RecommendTask, "suggest": SuggestTask}


def spec_and_task(model_name: str) -> tuple[ModelSpec, type[Task]]:
    """A model's name says which task it is for."""
    owners = {name: task for task in TASKS.values() for name in task.models}
    spec = parse_spec(model_name, {name: task.models[name] for name, task in owners.items()})
    return spec, owners[spec.name]
