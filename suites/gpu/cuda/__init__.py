"""The contracts of NVIDIA's driver: resident kernels and tensor maps."""
