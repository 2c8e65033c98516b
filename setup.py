"""Builds each kernel in pyx/ once or, if its folder is named simd, once for each instruction set."""

import os
import platform
import shutil
import sys
import sysconfig
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

GENERATED = Path("build/cython")
FOLDERS = sorted({str(path.parent) for path in Path("pyx").rglob("*.pxd")})
CORES = os.process_cpu_count()
RUNTIME = "loglin.kernels._runtime"  # Cython's memoryview code, compiled once for all kernels
FLAGS = ["-O3", "-g0", "-std=c++17", "-fno-math-errno", "-fno-trapping-math"]
FLAGS += ["-Wno-uninitialized", "-Wno-maybe-uninitialized"]  # false alarms in the intrinsics of GCC 12
AVX2 = ["-mavx2", "-mfma", "-mbmi2"]
AVX512 = [f"-mavx512{feature}" for feature in ("f", "bw", "dq", "vl", "vnni", "bf16")]
VARIANTS = {
    "x86_64": {"avx2": AVX2, "avx512": AVX2 + AVX512},
    "aarch64": {
        "neon": ["-DLOGLIN_NEON=1"],
        "neon_dot": ["-DLOGLIN_NEON=2", "-march=armv8.2-a+dotprod"],
        "neon_bf16": ["-DLOGLIN_NEON=3", "-march=armv8.2-a+dotprod+bf16"],
    },
}
VARIANTS["arm64"] = {name: VARIANTS["aarch64"][name] for name in ("neon", "neon_dot")}  # macOS
DIRECTIVES = {
    "language_level": 3,
    "boundscheck": False,
    "wraparound": False,
    "initializedcheck": False,
    "cdivision": True,
    "auto_pickle": False,
}
if sys.platform == "darwin":  # python.org's Python would build for two architectures, and for macOS 11
    target = os.environ.setdefault("MACOSX_DEPLOYMENT_TARGET", "14.0")
    os.environ.setdefault("ARCHFLAGS", f"-arch {platform.machine()}")
    os.environ.setdefault("_PYTHON_HOST_PLATFORM", f"macosx-{target}-{platform.machine()}")


def extension(name: str, sources: list[str], flags: list[str]) -> Extension:
    return Extension(
        name,
        sources,
        language="c++",
        include_dirs=FOLDERS,
        depends=sorted(map(str, Path("pyx").rglob("*.h"))),
        extra_compile_args=FLAGS + flags,
    )


def variants_of(kernel: Extension) -> list[Extension]:
    """Each variant compiles its own copy of the generated source, so that object files stay apart."""
    machine = sysconfig.get_platform().rsplit("-", 1)[-1]
    built = []
    for variant, flags in {"portable": [], **VARIANTS.get(machine, {})}.items():
        (GENERATED / variant).mkdir(exist_ok=True)
        source = shutil.copy2(kernel.sources[0], GENERATED / variant)
        built.append(extension(kernel.name.replace(".simd.", f".{variant}."), [str(source)], flags))
    return built


def kernels() -> list[Extension]:
    sources = [
        extension(
            f"loglin.kernels{'.simd' if path.parent.name == 'simd' else ''}.{path.stem}", [str(path)], []
        )
        for path in sorted(Path("pyx").rglob("*.pyx"))
    ]
    translated = cythonize(
        [Extension(RUNTIME, ["_runtime.c"], extra_compile_args=["-O2", "-g0"]), *sources],
        build_dir=str(GENERATED),
        include_path=FOLDERS,
        compiler_directives=DIRECTIVES,
        shared_utility_qualified_name=RUNTIME,
        nthreads=CORES,
    )
    # Longest first, so that no core waits long for the last.
    translated.sort(key=lambda kernel: -os.path.getsize(kernel.sources[0]))
    return [
        built
        for kernel in translated
        for built in (variants_of(kernel) if ".simd." in kernel.name else [kernel])
    ]


if __name__ == "__main__":  # Cython's worker processes may import this file
    setup(ext_modules=kernels(), options={"build_ext": {"parallel": CORES}})
