version: 1
hosts:
  holders:
    vm:
      slub_debug: false
      drives:
        - {size_mib: 4, queues: 4, multipath: true, namespaces: 2, dual_port: true}
        - {size_mib: 4, queues: 4}
