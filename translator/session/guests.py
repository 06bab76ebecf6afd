"""The guest that a run's options describe."""

from stapy.options.records import RunOptions
from stapy.run.options import GuestOptions


def guest_options(run: RunOptions) -> GuestOptions:
    """The settings of a guest, from the --vm options."""
    return GuestOptions(
        run.vm_cpus,
        tuple(run.vm_arguments),
        tuple(run.vm_kernel_arguments),
        modules=tuple(run.vm_modules),
    )
