"""qt.reproduce"""

from collections.abc import Iterable
from typing import overload

from qtrail.core.errors import unknown_name
from qtrail.experiments.reproductions.bench import Bench
from qtrail.experiments.reproductions.catalog import RECIPES
from qtrail.experiments.reproductions.report import Listing, Reproduction
from qtrail.training import plan


@overload
def reproduce() -> Listing: ...
@overload
def reproduce(
    name: str,
    *,
    seeds: int | Iterable[int] | None = ...,
    seed: int = ...,
    threads: int | None = ...,
) -> Reproduction: ...
def reproduce(
    name: str | None = None,
    *,
    seeds: int | Iterable[int] | None = None,
    seed: int = 0,
    threads: int | None = None,
) -> Reproduction | Listing:
    """Run a known result again, and set its figures beside ours. With no name, list them."""
    if name is None:
        return Listing({known: recipe.title for known, recipe in RECIPES.items()})
    if not isinstance(name, str) or name not in RECIPES:
        raise unknown_name("result", name, RECIPES)
    recipe = RECIPES[name]
    chosen = plan.check_seeds(recipe.seeds if seeds is None else seeds, seed)
    report = recipe.run(Bench(chosen, plan.check_threads(threads)))
    return Reproduction(name, recipe.title, len(chosen), *report)
