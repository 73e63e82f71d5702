"""What publishing datasets and sharing a store have in common: a repository, and the Hub's errors in plain words."""

from collections.abc import Iterator
from contextlib import contextmanager

from huggingface_hub import DatasetInfo, HfApi
from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError, OfflineModeIsEnabled
from huggingface_hub.utils import httpx

from ambiguity_nlu.errors import AmbiError, BadInput


def writable_repo(repo_id: str, public: bool) -> DatasetInfo:
    """The dataset repository, made if need be. One that is not as private as asked is refused."""
    api = HfApi()
    repo = api.dataset_info(api.create_repo(repo_id, repo_type="dataset", private=not public, exist_ok=True).repo_id)
    if repo.private == public:
        advice = "Make it public in its settings" if public else "Pass --public to publish openly"
        raise BadInput(f"{repo.id} exists and is {'private' if public else 'public'}. {advice}, or use another name.")
    return repo


@contextmanager
def hub_errors(repo_id: str, outcome: str = "Nothing was published.") -> Iterator[None]:
    """`outcome` says what a failure leaves behind."""
    try:
        yield
    except AmbiError:
        raise
    except HfHubHTTPError as error:
        refused = error.response.status_code in (401, 403, 404)
        advice = f"Check the name, and log in with `hf auth login` as someone with access to {repo_id}."
        reason = f"{error.response.status_code} {error.server_message or error.response.reason_phrase}"
        raise AmbiError(
            f"The Hub refused {repo_id} ({reason}). {outcome} {advice if refused else 'Try again.'}"
        ) from None
    except (httpx.HTTPError, OfflineModeIsEnabled, LocalEntryNotFoundError, RuntimeError) as error:
        raise AmbiError(f"The Hub cannot be reached ({error}). {outcome} Try again.") from None
    except ValueError as error:
        raise BadInput(f"The Hub cannot take {repo_id}: {error}") from None
