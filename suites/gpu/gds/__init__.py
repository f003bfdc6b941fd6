"""GPUDirect Storage through each GPU's library, on files in --gds-dir."""
