# One drive for each kind of namespace. odd_formats.py names them in the same order.
version: 1
x-small: &small {size_mib: 64, queues: 4, vectors: 5}
hosts:
  odd-formats:
    via: [snvme, stock]
    vm:
      drives:
        - {<<: *small, metadata: 8, protection: 1, block_size: 4096}
        - {<<: *small, metadata: 8, protection: 2, extended: true}
        - {<<: *small, metadata: 64, protection: 3}
        - {<<: *small, metadata: 16}
        - {<<: *small, nsid: 3, namespaces: 2}
        - {<<: *small, zoned: true}
        - {<<: *small, metadata: 16, extended: true, block_size: 4096}
