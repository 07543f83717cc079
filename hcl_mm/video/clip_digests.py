"""Knowing a clip by its content."""

import hashlib
from pathlib import Path

from hcl_mm.errors import HclError
from hcl_mm.io.digests import file_digests, plain_sha256
from hcl_mm.video.clips import ClipError, existing_clip
from hcl_mm.video.frame_folders import list_frames


def clip_digest(clip: str | Path) -> str:
    """The SHA-256 of the SHA-256s of a video file or a folder's frames, in hex. It survives copying and renaming."""
    path = existing_clip(clip)
    try:
        files = list_frames(path) if path.is_dir() else [path]
        digests = file_digests(files, plain_sha256)
    except HclError as error:
        raise ClipError(str(error)) from None
    return hashlib.sha256(bytes.fromhex(''.join(digests))).hexdigest()
