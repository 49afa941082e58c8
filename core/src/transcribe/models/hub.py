"""Gets a checkpoint from the Hugging Face hub, by way of the files that the user's own hub cache already has."""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from huggingface_hub import HfApi, constants, errors, hf_hub_url, is_offline_mode, try_to_load_from_cache
from huggingface_hub.file_download import http_get, repo_folder_name
from huggingface_hub.hf_api import RepoSibling
from huggingface_hub.utils import build_hf_headers  # type: ignore[attr-defined]

from transcribe.errors import ModelError
from transcribe.models.checkpoint import SETTING_FILES, Checkpoint, weight_sets

LISTING_TIMEOUT = 30  # seconds

# An interruption loses the chunk that is arriving, and the library's own 10 MB are minutes on a slow line.
constants.DOWNLOAD_CHUNK_SIZE = 1 << 18


def fetch(repository: str, revision: str | None, work: Path) -> tuple[Checkpoint, str]:
    """Also returns the commit. What has to be downloaded goes into `work`, and the user's cache is only read."""
    try:
        about = HfApi().model_info(repository, revision=revision, files_metadata=True, timeout=LISTING_TIMEOUT)
    except Exception as error:  # the hub's HTTP library changes between its releases, and so do these errors
        if snapshot := _cached_snapshot(repository, revision):
            return snapshot, snapshot.folder.name
        raise _explained(repository, revision, error) from None
    commit = about.sha or revision or constants.DEFAULT_REVISION
    listed = {
        file.rfilename: _HubFile(repository, commit, file)
        for file in about.siblings or ()
        if Path(file.rfilename).name == file.rfilename
    }
    if not (forms := weight_sets(listed)) or "config.json" not in listed:
        raise ModelError(f'"{repository}" is not in the transformers format: it lacks config.json or weights.')
    weights = next((form for form in forms if all(listed[name].cached() for name in form)), forms[0])
    wanted = [name for name in (*SETTING_FILES, *weights) if name in listed]
    try:
        files = {name: listed[name].cached() or listed[name].download(work) for name in wanted}
    except ModelError:
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.errno:  # the disk's fault, since the network's come wrapped
            raise
        raise _explained(repository, revision, error) from None
    return Checkpoint(Path(repository), files), commit


@dataclass(frozen=True)
class _HubFile:
    repository: str
    commit: str
    about: RepoSibling

    @property
    def _content_id(self) -> str:
        """The same in every commit that leaves the file alone, if the hub gives one. It names the hub cache's blob."""
        return quote(self.about.lfs.sha256 if self.about.lfs else self.about.blob_id or self.commit, safe="")

    def cached(self) -> Path | None:
        folder = Path(constants.HF_HUB_CACHE, repo_folder_name(repo_id=self.repository, repo_type="model"))
        for path in (folder / "snapshots" / self.commit / self.about.rfilename, folder / "blobs" / self._content_id):
            if os.path.isfile(path) and self.about.size in (None, path.stat().st_size):
                return path
        return None

    def download(self, work: Path) -> Path:
        """Not by hf_hub_download, which throws away what it has of a file when it is interrupted."""
        name = self.about.rfilename
        path, partial = (work / f"{self._content_id}-{name}{suffix}" for suffix in ("", ".incomplete"))
        if path.exists():
            return path
        url = hf_hub_url(self.repository, name, revision=self.commit)
        with partial.open("ab") as file:
            http_get(
                url,
                file,
                resume_size=file.tell(),
                headers=build_hf_headers(),
                expected_size=self.about.size,
                displayed_filename=name,
            )
        if self.about.lfs and _sha256(partial) != self.about.lfs.sha256:
            partial.unlink()
            raise ModelError(f'cannot download "{self.repository}": {name} arrived damaged. Try again.')
        return partial.replace(path)


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _cached_snapshot(repository: str, revision: str | None) -> Checkpoint | None:
    config = try_to_load_from_cache(repository, "config.json", revision=revision)
    if not isinstance(config, str):
        return None
    snapshot = Checkpoint(Path(config).parent)
    return snapshot if snapshot.weights else None


def _explained(repository: str, revision: str | None, error: Exception) -> ModelError:
    if isinstance(error, errors.RevisionNotFoundError):
        return ModelError(
            f'"{repository}" has no revision "{revision}". After the @, give a branch, a tag or a commit.'
        )
    if isinstance(error, errors.HfHubHTTPError):
        status = error.response.status_code
        if status in (401, 403, 404):
            fix = "Check the name. For a private or gated model, set HF_TOKEN."
            return ModelError(f'unknown model "{repository}": the hub has none for us (HTTP {status}).\n{fix}')
        return ModelError(f'cannot download "{repository}": the hub answered HTTP {status}. Try again later.')
    cause = str(error).partition("\n")[0] or type(error).__name__
    fix = "The first use of a model needs the network. Offline, give the path of a model's folder or .gguf file."
    if is_offline_mode():
        cause = f"HF_HUB_OFFLINE is set, and it is not in {constants.HF_HUB_CACHE}"
    return ModelError(f'cannot download "{repository}": {cause}\n{fix}')
