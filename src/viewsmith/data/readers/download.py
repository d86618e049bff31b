"""Downloads an archive with pooch, and accepts it only if its checksum is known."""

import http.client
import logging
from dataclasses import dataclass
from pathlib import Path

from viewsmith.core.errors import UserError
from viewsmith.core.progress import Progress

log = logging.getLogger(__name__)

RETRY_COUNT = 2
TIMEOUT_SECONDS = 30
CHUNK_BYTES = 2**20


@dataclass(frozen=True)
class Archive:
    """A file of a built-in dataset.

    Attributes:
        url: The HTTP or HTTPS address of the file.
        md5_checksums: The publisher's checksum, followed by those of known repackagings of the same data.
    """

    url: str
    md5_checksums: tuple[str, ...]

    @property
    def file_name(self) -> str:
        """The last component of `url`."""
        return self.url.rpartition("/")[2]


def fetch_archive(archive: Archive, directory: Path) -> Path:
    """Returns the path of a verified archive, and downloads it first unless it exists.

    Args:
        archive: The file's address and checksums.
        directory: The directory that caches the file. It is created if necessary.

    Raises:
        UserError: If an existing file has an unknown checksum, or every download attempt fails.
    """
    import pooch  # Imported here so that the embedded sample does not wait for it.

    path = directory / archive.file_name
    if path.exists():
        if pooch.file_hash(path, "md5") not in archive.md5_checksums:
            raise UserError(
                f"{path} does not have the MD5 checksum {archive.md5_checksums[0]}, so it is incomplete or a "
                f"different file. Delete it to download it again, or replace it with {archive.url}."
            )
        return path

    def download_and_verify(url: str, temporary_path: str, _cache: pooch.Pooch) -> None:
        """Raises ValueError on failure, which makes pooch delete the temporary file and retry."""
        log.info("Downloading %s", url)
        # pooch creates the file with mode 0600. A new file follows the umask, so users can share the cache.
        Path(temporary_path).unlink()
        download = pooch.HTTPDownloader(
            _ProgressAdapter(), CHUNK_BYTES, timeout=TIMEOUT_SECONDS, headers={"Accept-Encoding": "identity"}
        )
        try:
            download(url, temporary_path, None)
        except OSError as error:
            cause = _describe_transfer_error(error)
        else:
            if pooch.file_hash(temporary_path, "md5") in archive.md5_checksums:
                return
            cause = _describe_wrong_content(Path(temporary_path))
        log.info("The download failed: %s", cause)
        raise ValueError(cause)

    pooch.get_logger().setLevel(logging.WARNING)  # Its messages would bypass the job's log.
    # The registry has no checksum, because pooch accepts only one per file.
    cache = pooch.Pooch(
        directory, "", {path.name: None}, urls={path.name: archive.url}, retry_if_failed=RETRY_COUNT
    )
    try:
        cache.fetch(path.name, downloader=download_and_verify)
    except (ValueError, OSError) as error:
        raise UserError(
            f"Cannot download {archive.url}: {str(error).rstrip('.')}. Run again later, or download the file "
            f"elsewhere and save it as {path}."
        ) from None
    return path


def _describe_transfer_error(error: BaseException) -> str:
    """Describes the innermost exception, which requests wraps in several verbose ones."""
    while inner_error := error.__cause__ or error.__context__:
        error = inner_error
    if isinstance(error, http.client.IncompleteRead):
        return "the connection closed before the transfer was complete"
    return str(error)


def _describe_wrong_content(path: Path) -> str:
    with path.open("rb") as file:
        if file.read(100).lstrip().startswith(b"<"):
            return "the server sent an HTML page instead of the file"
    return "its MD5 checksum is wrong, so the transfer was incomplete or the server sent a different file"


class _ProgressAdapter:
    """Reports to `Progress` through the tqdm interface that pooch calls."""

    def __init__(self) -> None:
        self._progress = Progress()

    total = property(fset=lambda self, byte_count: self._progress.set_remaining_work(byte_count))

    def update(self, byte_count: int) -> None:
        self._progress.add_completed_work(byte_count)

    def reset(self) -> None:
        self._progress = Progress()

    def close(self) -> None:
        pass
