"""The processor that LLVM compiles for: the CPU kernels, and the GPU's command encoder."""

import os
from dataclasses import dataclass
from functools import cache

from llvmlite import binding as llvm

_LEAST_X86 = {"+avx2", "+fma", "+f16c"}


@dataclass(frozen=True)
class Processor:
    triple: str
    cpu: str
    features: str = ""  # as LLVM lists them: "+avx2,-avx512f"

    @property
    def has_vectors(self) -> bool:
        """Whether it multiplies and adds vectors in one instruction, as the kernels assume."""
        if self.triple.startswith("x86_64"):
            return _LEAST_X86.issubset(self.features.split(","))
        return self.triple.startswith(("aarch64", "arm64"))

    @property
    def lanes(self) -> int:
        """Floats in a `Vector`. Six of them fill most of the registers."""
        return 64 if "+avx512bw" in self.features.split(",") else 16

    def machine(self) -> llvm.TargetMachine:
        if self.triple == llvm.get_process_triple():  # The others would take 10 MB.
            llvm.initialize_native_target()
            llvm.initialize_native_asmprinter()
        else:
            llvm.initialize_all_targets()
            llvm.initialize_all_asmprinters()
        return llvm.Target.from_triple(self.triple).create_target_machine(
            self.cpu,
            self.features,
            opt=3,
            reloc="static" if self.triple.startswith("x86_64") else "default",
            jit=True,
        )


@cache
def host_target() -> Processor:
    """This machine's processor. HEEDMAP_PORTABLE=1 holds an x86 one to AVX2."""
    host = Processor(
        llvm.get_process_triple(), llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()
    )
    if os.environ.get("HEEDMAP_PORTABLE") == "1" and "x86" in host.triple and host.has_vectors:
        return Processor(host.triple, "x86-64-v3", ",".join(sorted(_LEAST_X86)))
    return host
