"""What a kernel refuses as it was built or booted: modules, or the reading of its memory."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from stapy.diagnostics import StapyError
from stapy.targets.target import Target

LOADS_NONE = "the kernel loads no modules"
LOADS_ONLY_SIGNED = "the kernel loads only signed modules"
_COMMAND_LINE = "/proc/cmdline"
_LOCKDOWN = "/sys/kernel/security/lockdown"
# A file of the running kernel, what it starts with if it is content, and the trouble otherwise.
_SWITCHES = (
    ("/proc/sys/kernel/modules_disabled", "0", LOADS_NONE),
    ("/sys/module/module/parameters/sig_enforce", "N", LOADS_ONLY_SIGNED),
    (_LOCKDOWN, "[none]", LOADS_ONLY_SIGNED),
)
# Each with the option without which the kernel ignores it.
_BOOT_ARGUMENTS = {
    "nomodule": (LOADS_NONE, "CONFIG_MODULES"),
    "module.sig_enforce": (LOADS_ONLY_SIGNED, "CONFIG_MODULE_SIG"),
    "module.sig_enforce=1": (LOADS_ONLY_SIGNED, "CONFIG_MODULE_SIG"),
    "lockdown=integrity": (LOADS_ONLY_SIGNED, "CONFIG_SECURITY_LOCKDOWN_LSM"),
    "lockdown=confidentiality": (LOADS_ONLY_SIGNED, "CONFIG_SECURITY_LOCKDOWN_LSM"),
}
_OPTIONS_THAT_ENFORCE = (
    "CONFIG_MODULE_SIG_FORCE",
    "CONFIG_LOCK_DOWN_KERNEL_FORCE_INTEGRITY",
    "CONFIG_LOCK_DOWN_KERNEL_FORCE_CONFIDENTIALITY",
)


def loading_troubles(
    target: Target,
    guest_arguments: Sequence[str],
    switches: Mapping[str, str] | None,
    *,
    is_signed: bool,
) -> list[str]:
    """Why the kernel would not load a module. `switches` are a board's: see `BoardFacts`."""
    switches, config = _state_of(target, switches)
    troubles = [
        trouble
        for path, content, trouble in _SWITCHES
        if not (switches.get(path) or content).startswith(content)
    ]
    for word in " ".join([*guest_arguments, switches.get(_COMMAND_LINE, "")]).split():
        if word in _BOOT_ARGUMENTS:
            trouble, option = _BOOT_ARGUMENTS[word]
            troubles += [trouble] * (not config or option in config)
    if config and "CONFIG_MODULES" not in config:
        troubles.append(LOADS_NONE)
    if any(option in config for option in _OPTIONS_THAT_ENFORCE):
        troubles.append(LOADS_ONLY_SIGNED)
    return [
        each for each in dict.fromkeys(troubles) if not (is_signed and each == LOADS_ONLY_SIGNED)
    ]


def hides_its_memory(
    target: Target, guest_arguments: Sequence[str], switches: Mapping[str, str] | None
) -> bool:
    """Whether the kernel is locked down for confidentiality."""
    switches, config = _state_of(target, switches)
    words = " ".join([*guest_arguments, switches.get(_COMMAND_LINE, "")]).split()
    return (
        "[confidentiality]" in switches.get(_LOCKDOWN, "")
        or "CONFIG_LOCK_DOWN_KERNEL_FORCE_CONFIDENTIALITY" in config
        or ("lockdown=confidentiality" in words and "CONFIG_SECURITY_LOCKDOWN_LSM" in config)
    )


def _state_of(
    target: Target, switches: Mapping[str, str] | None
) -> tuple[Mapping[str, str], Mapping[str, str]]:
    """The switches and the configuration. Either is empty if it is not known."""
    if switches is None:
        paths = (path for path, _, _ in _SWITCHES) if target.is_this_machine else ()
        switches = {path: _text_of(path) for path in paths}
    with suppress(StapyError):
        return switches, target.kernel.config
    return switches, {}


def _text_of(path: str) -> str:
    try:
        return Path(path).read_text()
    except OSError:
        return ""
