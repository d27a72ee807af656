"""What the commands about a project's datasets share."""

from collections.abc import Iterator
from contextlib import chdir, contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

from rehear.cli.output import running_user_code

if TYPE_CHECKING:
    from rehear.evidence.datasets import Dataset
    from rehear.evidence.repository import Repository
    from rehear.evidence.standing import Standing
    from rehear.recipes.loading import Subject

NamesArgument = Annotated[str, Parameter(help="Datasets of the project or the catalog. By default, all the project's.")]
FeaturedFlag = Annotated[bool, Parameter(help="Take the catalog's featured recipes.")]
BudgetFlag = Annotated[float | None, Parameter(help="Stop before all the runs together spend more dollars than this.")]


@Parameter(name="*", group="In place of the configuration")
@dataclass(kw_only=True)
class ServerFlags:
    base_url: str | None = None
    """Any compatible server. It gets no key unless --api-key-env names one."""
    api_key_env: str | None = None
    """The name of the environment variable that holds the key."""
    prices: Path | None = None
    """A JSON file of token prices, for the cost and the budget."""
    concurrency: int | None = None
    """Calls in flight, up to 1024."""


@Parameter(name="*", group="In place of the configuration")
@dataclass(kw_only=True)
class ModelFlags(ServerFlags):
    model: str | None = None
    """As for evaluate."""
    mode: Literal["live", "fixture"] | None = None
    """Mark the runs as fixtures when their server is only a stand-in."""


@contextmanager
def in_repository(flags: ServerFlags | None = None) -> "Iterator[Repository]":
    """Work from the project's root, so that a command does the same in any folder of it."""
    from rehear.evidence.config import Options
    from rehear.evidence.repository import Repository

    given: dict[str, Any] = asdict(flags) | {"prices": flags.prices and str(flags.prices.absolute())} if flags else {}
    repository = Repository(Options(**given))
    with chdir(repository.root), running_user_code():
        yield repository


def select(repository: "Repository", names: tuple[str, ...], featured: bool) -> "list[Dataset]":
    from rehear.catalog import FEATURED, dataset_folder

    bundled = [dataset_folder(name) for name in FEATURED]
    return repository.select(names, bundled=bundled, featured=list(FEATURED) if featured else None)


def standing_of_recipe(repository: "Repository", subject: "Subject") -> "Standing":
    """The project's own evidence about a recipe, or else what ships with the catalog."""
    from rehear import catalog
    from rehear.evidence.standing import released_standing, standing, unmeasured

    recipe = subject.recipe
    in_catalog = catalog.RECIPES.get(recipe.name) is recipe
    if own := repository.dataset_of(subject, in_catalog=in_catalog):
        return standing(own, repository.store)
    if not (in_catalog and recipe.name in catalog.FEATURED):
        return unmeasured()
    bundled = repository.dataset(catalog.dataset_folder(recipe.name))
    if repository.store.first_summary_file(bundled.name, "held-out", "development"):
        return standing(bundled, repository.store)
    return released_standing(bundled, Path(catalog.__file__).with_name("results"))


def shown(path: str | Path) -> str:
    here = Path.cwd()
    return str(Path(path).relative_to(here) if Path(path).is_relative_to(here) else path)
