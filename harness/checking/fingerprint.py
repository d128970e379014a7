"""Tell builds apart by their files, since a version stays the same through an uncommitted edit."""

import hashlib
import os
from importlib import metadata
from pathlib import Path

from tilefuzz.harness.checking.files import files_under
from tilefuzz.targets.target import Target

# Python and git write here when nothing has changed.
IGNORED = ("__pycache__", ".git")


def fingerprints(target: Target) -> tuple[str, str]:
    """Give the fingerprints of a build and of its baseline. The second is empty if there is none."""
    return fingerprint(target), fingerprint(target.baseline) if target.baseline else ""


def fingerprint(target: Target) -> str:
    """Hash what the files hold, and not their times or places: a fresh install of a build is that build."""
    digests = {metadata.version("nvidia-cuda-nvrtc").encode()}
    for file in files_under(map(Path, target.files), IGNORED):
        if file.is_file():
            with file.open("rb") as content:
                digests.add(hashlib.file_digest(content, "sha1").digest() + os.fsencode(file.name))
    return hashlib.sha1(b"".join(sorted(digests))).hexdigest()[:16]
