"""Builds the extension modules. Everything else is in pyproject.toml."""

import os
import sysconfig
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

PACKAGE = Path("src/countmin")
DIRECTIVES = {
    "language_level": 3,
    "auto_pickle": False,
    "binding": False,  # plain method descriptors, which the interpreter calls fastest
    "boundscheck": False,
    "cdivision": True,
    "embedsignature": True,
    "embedsignature.format": "clinic",
    "freethreading_compatible": True,
    "wraparound": False,
}
MACROS = [
    ("NPY_NO_DEPRECATED_API", "NPY_2_0_API_VERSION"),
    ("NPY_TARGET_VERSION", "NPY_2_0_API_VERSION"),
]
# The hot loops are built of inline functions that take constants, and GCC's budget runs out.
ALWAYS_INLINE = "-DCYTHON_INLINE=inline __attribute__((always_inline, unused))"
FLAGS = {"gnu": ["-O3", "-g0", "-fvisibility=hidden", ALWAYS_INLINE], "msvc": ["/O2", "/Ob3"]}

# Only these modules may use more than the baseline processor. The core imports
# one after asking the processor what it has.
AVX2 = ["-mavx2", "-mbmi", "-mbmi2", "-mpopcnt"]
X86_KERNEL_FLAGS = {
    "countmin._kernels.avx2": {"gnu": AVX2, "msvc": ["/arch:AVX2"]},
    "countmin._kernels.avx512": {
        "gnu": [*AVX2, "-mavx512f", "-mavx512cd", "-mavx512dq", "-mavx512bw", "-mavx512vl"],
        "msvc": ["/arch:AVX512"],
    },
}


def targets_x86_64():
    target = os.environ.get("ARCHFLAGS") or sysconfig.get_platform()
    return ("x86_64" in target or "amd64" in target) and "arm64" not in target


def extensions():
    sources = {
        ".".join(path.with_suffix("").parts[1:]): path for path in sorted(PACKAGE.rglob("*.pyx"))
    }
    sources["countmin.cmsketch_core"] = Path("cmsketch_core.pyx")
    return [
        Extension(
            name,
            [path.as_posix()],
            include_dirs=[str(PACKAGE / "_support"), str(PACKAGE / "include"), numpy.get_include()],
            depends=["setup.py", *(header.as_posix() for header in PACKAGE.rglob("*.h"))],
            define_macros=MACROS,
        )
        for name, path in sources.items()
        if name not in X86_KERNEL_FLAGS or targets_x86_64()
    ]


class BuildWithFlags(build_ext):
    def build_extensions(self):
        family = "msvc" if self.compiler.compiler_type == "msvc" else "gnu"
        for extension in self.extensions:
            kernel_flags = X86_KERNEL_FLAGS.get(extension.name, {}).get(family, [])
            extension.extra_compile_args = FLAGS[family] + kernel_flags
        if family == "msvc" and not self.compiler.initialized:
            self.compiler.initialize()  # before several threads race to
        self.parallel = self.parallel or os.cpu_count()
        super().build_extensions()


if __name__ == "__main__":
    setup(
        ext_modules=cythonize(
            extensions(),
            build_dir="build/cython",
            include_path=["src"],
            compiler_directives=DIRECTIVES,
        ),
        cmdclass={"build_ext": BuildWithFlags},
    )
