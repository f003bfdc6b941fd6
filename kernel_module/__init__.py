"""C sources of snvme and the stand-in GPU driver; a package so that wheels carry them."""
