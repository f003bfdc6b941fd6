from glob import glob

from setuptools import setup

setup(
    cffi_modules=[f"{path}:ffibuilder" for path in sorted(glob("tutti_native/*/_build.py"))],
    options={"bdist_wheel": {"py_limited_api": "cp310"}},  # one wheel for every Python
)
