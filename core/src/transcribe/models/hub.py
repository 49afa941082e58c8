"""Downloads a checkpoint from the Hugging Face hub."""

from fnmatch import filter as matching
from pathlib import Path

from transcribe.errors import ModelError
from transcribe.models.checkpoint import SETTING_FILES, WEIGHT_FILES


def download(repository: str, folder: Path) -> None:
    """A download that was interrupted goes on from the files that are complete."""
    from huggingface_hub import HfApi, errors, snapshot_download

    try:
        about = HfApi().model_info(repository, timeout=30)
        listed = [file.rfilename for file in about.siblings or ()]
        weights = next(filter(None, (matching(listed, pattern) for pattern in WEIGHT_FILES)), [])
        if not weights or "config.json" not in listed:
            raise ModelError(f'"{repository}" is not in the transformers format: it lacks config.json or weights.')
        snapshot_download(repository, allow_patterns=[*weights, *SETTING_FILES], local_dir=folder)
    except ModelError:
        raise
    except errors.HfHubHTTPError as error:
        status = error.response.status_code
        if status in (401, 403, 404):
            fix = "Check the name. For a private or gated model, set HF_TOKEN."
            raise ModelError(f'unknown model "{repository}": the hub has none for us (HTTP {status}).\n{fix}') from None
        raise ModelError(f'cannot download "{repository}": the hub answered HTTP {status}. Try again later.') from None
    except Exception as error:  # the hub's HTTP library changes between its releases, and so do these errors
        cause = str(error).partition("\n")[0] or type(error).__name__
        fix = "The first use of a model needs the network. Offline, give the path of a model's folder or .gguf file."
        raise ModelError(f'cannot download "{repository}": {cause}\n{fix}') from None
