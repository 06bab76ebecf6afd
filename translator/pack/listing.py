"""What a pack holds, for people."""

from __future__ import annotations

import json
from collections.abc import Iterator

from stapy.pack.manifest import Manifest, PackedScript
from stapy.pack.minisign import key_name, signer_of
from stapy.pack.reading import Pack
from stapy.pack.results import Outcome, side_by_side, table


def listing(pack: Pack) -> str:
    """The text of `stapy pack show`: the pack's targets, artifacts and scripts."""
    manifest, signer = pack.manifest, signer_of(pack.signature or b"")
    shard = f", shard {manifest.shard.number} of {manifest.shard.total}" if manifest.shard else ""
    targets = [
        (
            each.name,
            each.architecture,
            each.release,
            each.package_version or "-",
            each.build_id or "-",
        )
        for each in manifest.targets
    ]
    columns = list(zip(("target", "arch", "kernel", "package", "build-id"), *targets, strict=True))
    sizes = [Outcome(each.cell, f"{-(-each.size // 1000)} KB") for each in manifest.artifacts]
    lines = [
        f"{manifest.name} {manifest.version}{shard}, built by {manifest.built_by}",
        f"signed by {key_name(signer)} (`stapy pack verify --key` checks that)"
        if signer
        else "not signed",
        f"runners for {', '.join(each.architecture for each in manifest.runners)}",
        "",
        *side_by_side(columns, "  "),
        "",
        *table(sizes).splitlines(),
        "",
        *(line for script in manifest.scripts for line in _script(manifest, script)),
    ]
    return "".join(_printable(line).rstrip() + "\n" for line in lines)


def _script(manifest: Manifest, script: PackedScript) -> Iterator[str]:
    yield f"{script.name}: {script.description}" if script.description else script.name
    own = (each for each in manifest.artifacts if each.script == script.name)
    for parameter in dict.fromkeys(each for artifact in own for each in artifact.parameters):
        yield f"    {parameter.name}={json.dumps(parameter.default, ensure_ascii=False)}"


def _printable(line: str) -> str:
    return "".join(each if each.isprintable() else "?" for each in line)
