"""The tasks, by name."""

from wherenext.models.recommend.task import PlaceTask
from wherenext.models.suggest.task import QueryTask
from wherenext.models.training.task import Recipe, Task, parse_recipe
from wherenext.registry import bundle

TASKS: dict[bundle.Task, type[Task]] = {"recommend": PlaceTask, "suggest": QueryTask}


def recipe_and_task(spec: str) -> tuple[Recipe, type[Task]]:
    """A model's name says which task it is for."""
    owners = {name: task for task in TASKS.values() for name in task.models}
    recipe = parse_recipe(spec, {name: task.models[name] for name, task in owners.items()})
    return recipe, owners[recipe.name]
