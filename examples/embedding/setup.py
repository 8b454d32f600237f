"""Builds the two extensions here: python setup.py build_ext --inplace"""

from Cython.Build import cythonize
from setuptools import Extension, setup

import countmin

headers = [countmin.get_include()]
setup(
    name="countmin-examples",
    ext_modules=[
        Extension("packets", ["packets.c"], include_dirs=headers),
        *cythonize([Extension("kmers", ["kmers.pyx"], include_dirs=headers)]),
    ],
)
