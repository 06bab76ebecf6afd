"""A pack that is built in parts: the jobs for a CI system, and the merging of their results."""

from __future__ import annotations

import json
import shlex
from collections.abc import Sequence
from pathlib import Path

from stapy.diagnostics import StapyError
from stapy.pack.description import Description
from stapy.pack.manifest import Manifest, Shard, sha256
from stapy.pack.reading import Pack
from stapy.pack.writing import Reader
from stapy.support.typed_records import plain

MOST_JOBS = {"github": 256, "gitlab": 200}


def shard_of(description: Description, number: int, count: int) -> Shard:
    """Shard `number` of `count`, with the hash by which a merge knows that shards belong
    together."""
    meaning = json.dumps(plain((description.settings, description.scripts)))
    return Shard(number, count, sha256(meaning.encode()))


def targets_in(description: Description, shard: Shard | None) -> list[str]:
    """The names of a shard's targets, or of all if there is no shard.

    A shard is whole targets, since fetching and first building for one take the longest.
    """
    names = sorted(description.targets)
    return names[shard.number - 1 :: shard.total] if shard else names


def job_matrix(description: Description, system: str, most: int | None) -> str:
    """The JSON that makes GitHub or GitLab build the pack in at most `most` shards."""
    count = min(len(description.targets), MOST_JOBS[system], most or MOST_JOBS[system])
    jobs = [
        {
            "shard": f"{number}/{count}",
            "file": f"{description.settings.name}-{number}-of-{count}.pack",
            "targets": " ".join(targets_in(description, Shard(number, count, ""))),
        }
        for number in range(1, count + 1)
    ]
    if system == "github":
        return json.dumps({"include": jobs}) + "\n"
    return json.dumps(_gitlab_pipeline(description, jobs), indent=2) + "\n"


def _gitlab_pipeline(description: Description, jobs: list[dict[str, str]]) -> object:
    """A child pipeline, in the JSON that is part of YAML."""
    whole = f"{description.settings.name}.pack"
    build = f"stapy pack build {shlex.quote(str(description.path))}"
    matrix = [{"SHARD": job["shard"], "FILE": job["file"]} for job in jobs]
    return {
        "stages": ["build", "merge"],
        "build-shard": {
            "stage": "build",
            "parallel": {"matrix": matrix},
            "script": [f'{build} --shard "$SHARD" -o "$FILE" --junit "$FILE.xml"'],
            "artifacts": {"when": "always", "paths": ["$FILE"], "reports": {"junit": "$FILE.xml"}},
        },
        "merge-shards": {
            "stage": "merge",
            "script": [
                shlex.join(["stapy", "pack", "merge", *(job["file"] for job in jobs), "-o", whole])
            ],
            "artifacts": {"paths": [whole]},
        },
    }


def merged(packs: Sequence[Pack]) -> tuple[Manifest, Reader]:
    """The manifest that one build of all the shards would have had, and how to read its files."""
    _check_that_they_belong_together(packs)
    manifests = [pack.manifest for pack in packs]
    whole = manifests[0]._replace(
        shard=None,
        targets=tuple(each for manifest in manifests for each in manifest.targets),
        artifacts=tuple(each for manifest in manifests for each in manifest.artifacts),
        runners=tuple(each for manifest in manifests for each in manifest.runners),
    )
    holders = {file: pack for pack in packs for file in pack.manifest.files()}
    return whole.in_order(), lambda file: holders[file].read(file)


def _check_that_they_belong_together(packs: Sequence[Pack]) -> None:
    found: dict[int, Path] = {}
    for pack in packs:
        if not (shard := pack.manifest.shard):
            raise _unmergeable(f"{pack.path} is a whole pack", "build shards with --shard K/N")
        ours, theirs = _origin(packs[0].manifest), _origin(pack.manifest)
        if differing := [what for what in ours if ours[what] != theirs[what]]:
            raise _unmergeable(
                f"{packs[0].path} and {pack.path} differ in {differing[0]}",
                "build every shard from one commit, with one stapy",
            )
        if shard.number in found:
            cause = f"{found[shard.number]} and {pack.path} are both shard {shard.number}"
            raise _unmergeable(cause, "name each shard once")
        found[shard.number] = pack.path
    assert shard
    if len(found) < shard.total:
        missing = next(number for number in range(1, shard.total + 1) if number not in found)
        raise _unmergeable(f"shard {missing} of {shard.total} is missing", "name every shard")


def _origin(manifest: Manifest) -> dict[str, object]:
    shard = manifest.shard
    return {
        "their description": shard and shard.description_sha256,
        "the number of shards": shard and shard.total,
        "their scripts": manifest.sources,
        "the stapy that built them": manifest.built_by,
    }


def _unmergeable(cause: str, hint: str) -> StapyError:
    return StapyError("unmergeable-shards", cause, hint=hint)
