"""What only NVIDIA's driver offers: resident kernels, green contexts and tensor maps."""
