"""Report C++ and CUDA extensions that have no half kernel.

`AT_DISPATCH_FLOATING_TYPES` compiles a kernel for float32 and float64 only. Under autocast the
layer before it hands over a half tensor, and the extension raises "not implemented for 'Half'".
Whether the kernel's arithmetic is sound in half cannot be read from its source, so the choice
between compiling it for half and calling it in float32 is the owner's.

Example:
    // pool.cu
    AT_DISPATCH_FLOATING_TYPES(input.scalar_type(), "pool_forward", [&] { run<scalar_t>(input); });

Declines:
    It leaves macros that name a half type, comments, and extensions whose autograd functions
    already have `custom_fwd(cast_inputs=torch.float32)`.
"""

from collections.abc import Iterator

from ampfix.analysis.project import Project
from ampfix.codemods.torch.kernel_dispatch.kernels import float32_dispatches
from ampfix.rule import Proposal, Rule


def survey(project: Project) -> Iterator[Proposal]:
    for dispatch in float32_dispatches(project):
        kernel = f"`{dispatch.kernel}`" if dispatch.kernel else "This kernel"
        message = (
            f"{kernel} is not compiled for half types, so it raises under autocast. Dispatch with "
            "`AT_DISPATCH_FLOATING_TYPES_AND2(at::kHalf, at::kBFloat16, ...)`, or decorate its "
            '`forward` with `custom_fwd(device_type="cuda", cast_inputs=torch.float32)`.'
        )
        evidence = [(dispatch.site, f"`{dispatch.macro}` names no half type")]
        yield Proposal(dispatch.site, message, None, evidence)


RULE = Rule(
    "kernel-dispatch",
    __doc__,
    lambda _project, _module: (),
    survey=survey,
    fixes=False,
    severity="crash",
)
