"""Push to and pull from a Hub dataset repository."""

from ambiguity_nlu.checks import checked
from ambiguity_nlu.errors import BadInput, DamagedStore
from ambiguity_nlu.featurestore.models.model import Layers
from ambiguity_nlu.featurestore.storage.folder import MARKER
from ambiguity_nlu.featurestore.storage.held_storage import HeldStorage
from ambiguity_nlu.featurestore.storage.storage import Storage
from ambiguity_nlu.featurestore.upkeep.asking import ask
from ambiguity_nlu.featurestore.upkeep.outgoing import outgoing
from ambiguity_nlu.featurestore.upkeep.portion import Portion
from ambiguity_nlu.featurestore.upkeep.remote import mirrored
from ambiguity_nlu.featurestore.upkeep.scope import Names, Scope, listed
from ambiguity_nlu.featurestore.upkeep.transfer import Copied, transfer
from ambiguity_nlu.hub import hub_errors, writable_repo
from ambiguity_nlu.progress import note


@checked
def push(
    store: Storage,
    repo_id: str,
    model: Names = (),
    layers: Layers = None,
    public: bool = False,
    *,
    yes: bool = False,
    models: Names = (),
) -> Copied:
    """List what will leave the machine, ask unless `yes`, and upload what the Hub dataset repository lacks.

    `model` (or `models`) and `layers` choose a part of the store. Of datasets it sends those that were run through the
    chosen models, with only the columns that have a role. The repository is private unless `public`. An interrupted
    push goes on from its last commit when it is repeated.
    """
    if not store.folder.exists:
        raise BadInput(f"There is no store in {store.path}.")
    source = HeldStorage(store.path)
    portion = Portion.of(source, Scope.of(source, listed(model, models), layers), leaving=True)
    readers = "which anyone can read" if public else "a private repository"
    note("\n".join([f"This goes to {repo_id}, {readers}, unless it is there already:", *outgoing(portion)]))
    if not yes:
        ask("Send it?", "Nothing was sent.")
    outcome = "What was committed is kept, and the same command goes on from there."
    with hub_errors(repo_id, outcome), mirrored(store, writable_repo(repo_id, public).id) as remote:
        if MARKER not in remote.files and (foreign := remote.files - {".gitattributes", "README.md"}):
            raise BadInput(f"{repo_id} holds other files, such as {min(foreign)}, and no store. Name a new repository.")
        copied = transfer(portion, Storage(remote.path), committed=remote.send_if_due)
        remote.send()
        return copied


@checked
def pull(store: Storage, repo_id: str, model: Names = (), layers: Layers = None, *, models: Names = ()) -> Copied:
    """Add what a pushed store has and `store` lacks, as `merge` does, downloading only the segments that hold it."""
    with hub_errors(repo_id, "What was copied is kept."), mirrored(store, repo_id) as remote:
        if MARKER not in remote.files:
            raise BadInput(f"{repo_id} holds no store. It must be made by `ambi store push`.")
        source = HeldStorage(remote.path)
        try:
            return transfer(Portion.of(source, Scope.of(source, listed(model, models), layers)), store, remote.fetch)
        except DamagedStore as error:
            fault = str(error).replace(str(remote.path), repo_id).partition(" Run `ambi")[0]
            raise DamagedStore(f"{fault} Nothing unsound was copied.") from None
