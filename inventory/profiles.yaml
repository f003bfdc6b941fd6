# VMs with unusual hardware: pytest --inventory inventory/profiles.yaml --host all
# A boot costs more than a drive does, so one host carries all the odd controllers.
version: 1
hosts:
  odd-controllers:
    vm:
      drives:
        - {queues: 8}                      # fewer than Tutti's default queue cap of 36
        - {vectors: 8}                     # fewer MSI-X vectors than queues
        - {mdts: 2}                        # at most 16 KiB in a command
        - {namespaces: 2, block_size: 4096}

  # Each drive has its own translation, so a bus address is good for one of them only.
  iommu:
    waivers:
      doctor::iommu: this profile translates on purpose
    vm:
      iommu: true
      drives:
        - {block_size: 4096}
        - {block_size: 512}

  # Linux moves data between these drives' memory buffers only where no port redirects it.
  peer-to-peer:
    vm:
      kernel: 7.x
      drives:
        - {queues: 8, memory_buffer_mib: 4}
        - {queues: 8, memory_buffer_mib: 4, switch_port: direct}
        - {queues: 8, memory_buffer_mib: 4, switch_port: direct}
        - {queues: 8, memory_buffer_mib: 4, switch_port: redirecting}

  # As on every real host, udev opens each disk that appears, or that a writer closes.
  udev:
    vm:
      udev: true
      drives:
        - {block_size: 4096}
        - {multipath: true, namespaces: 2}

  # As under Secure Boot, no unsigned module loads, so the drives are reached through the stock one.
  locked-down:
    via: [stock]
    vm:
      lockdown: true
      udev: true
      drives:
        - {block_size: 4096}
        - {multipath: true, namespaces: 2}
