"""Each processor's machine code, in a module that is named after its architecture."""

from importlib import import_module
from typing import cast

from stapy.arch.architecture import Architecture
from stapy.debuginfo.processors.instructions import FunctionCode, InstructionSet
from stapy.debuginfo.processors.steps import StepDecoder


def instructions_of(architecture: Architecture) -> InstructionSet:
    """Returns an architecture's `InstructionSet`, importing its module on first use."""
    return cast(InstructionSet, import_module(f"{__name__}.{architecture.name}").INSTRUCTIONS)


def thumb_instructions() -> InstructionSet:
    """Returns the second instruction set of 32-bit ARM, importing its module on first use."""
    from stapy.debuginfo.processors.thumb import INSTRUCTIONS

    return INSTRUCTIONS


def step_decoder(architecture: Architecture, section: FunctionCode) -> StepDecoder:
    """Returns what reduces a section's code to the steps that unwinding follows."""
    return cast(StepDecoder, import_module(f"{__name__}.{architecture.name}_steps").Steps(section))
