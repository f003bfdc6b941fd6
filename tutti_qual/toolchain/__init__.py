"""Building kernel modules, with the compilers and packages that it takes."""
