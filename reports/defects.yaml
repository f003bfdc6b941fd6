# The known defects of Tutti's module, worst first. docs/reports.md describes the format.
# After a change, run `python -m tests.conformance.checks_page` to rewrite docs/checks.md.

- name: remove-forgets-live-queues
  severity: corrupts data
  meaning: >-
    REMOVE forgets the qids of live queues, so the next process is given a queue that is still in
    use.
  cures:
    - refuse the REMOVE
    - remember the qids
    - ENODEV or EBUSY from ADD
  tests:
    destructive/conformance/test_node_lifetime.py::test_remove_does_not_forget_live_queues: AssertionError

- name: refused-bind-detaches-driver
  severity: corrupts data
  meaning: >-
    A refused BIND still detaches the function's driver, so a mistyped address takes a device away
    from the host.
  cures:
    - check everything before detaching the driver
  tests:
    destructive/conformance/test_node_lifetime.py::test_bind_without_a_node_leaves_the_stock_driver: AssertionError
    destructive/conformance/test_node_lifetime.py::test_bind_of_a_function_that_is_not_nvme_leaves_its_driver: AssertionError

- name: bind-takes-open-disk
  severity: corrupts data
  meaning: >-
    BIND takes a disk that is open exclusively, and whoever had it loses its writes.
  cures:
    - refuse
  tests:
    destructive/conformance/test_bind.py::test_bind_spares_a_disk_that_is_open_exclusively: AssertionError

- name: second-bind-probes-again
  severity: corrupts data
  meaning: >-
    A second BIND probes the drive again, which destroys the queues of the process that bound it
    first.
  cures:
    - do nothing
    - EBUSY
  tests:
    destructive/conformance/test_bind.py::test_second_bind_disturbs_nothing: AssertionError

- name: unbind-takes-mounted-disk
  severity: corrupts data
  meaning: >-
    UNBIND takes a mounted disk, and the filesystem loses its writes.
  cures:
    - refuse
  tests:
    destructive/conformance/test_bind.py::test_unbind_spares_a_mounted_disk: AssertionError

- name: partial-map
  severity: corrupts data
  meaning: >-
    A range with an unmapped tail is mapped in part, so DMA to the tail goes to addresses that were
    never filled in.
  cures:
    - refuse
  tests:
    safe/conformance/test_maps.py::test_map_with_an_unmapped_tail_is_refused: AssertionError

- name: unmap-releases-wrong-map
  severity: corrupts data
  meaning: >-
    UNMAP releases the map at the 64 KiB boundary below, whose pages may still take DMA.
  cures:
    - match host maps by their 4 KiB page
  tests:
    safe/conformance/test_maps.py::test_unmap_spares_the_map_at_the_64k_boundary_below: AssertionError

- name: live-ring-can-be-unpinned
  severity: corrupts data
  meaning: >-
    The ring of a live queue can be unpinned, and the drive then writes into memory that has a new
    owner.
  cures:
    - refuse
    - defer the unpin
    - delete the queue
  tests:
    destructive/conformance/test_cascades.py::test_ring_stays_pinned_while_its_queue_lives: AssertionError
    destructive/peer/test_device_memory.py::test_device_ring_stays_pinned_while_its_queue_lives: AssertionError

- name: destroy-unpins-kept-queue
  severity: corrupts data
  meaning: >-
    DESTROY unpins the rings of queues that the controller would not delete, and the drive can still
    write to them.
  cures:
    - keep the pin until the unbind
    - reset the controller
  tests:
    destructive/conformance/test_cascades.py::test_ring_stays_pinned_when_the_controller_will_not_delete_its_queue: AssertionError

- name: close-releases-others-maps
  severity: corrupts data
  meaning: >-
    Closing one file releases the DATA maps of another, whose I/O then lands in unpinned memory.
  cures:
    - release only the maps of the file that is closed
  tests:
    safe/conformance/test_maps.py::test_closing_one_file_spares_the_data_maps_of_another: AssertionError

- name: add-accepts-ring-in-use
  severity: corrupts data
  meaning: >-
    ADD accepts a ring that is in use, so two queues overwrite each other's entries.
  cures:
    - refuse
  tests:
    destructive/conformance/test_add_queue.py::test_ring_in_use_is_refused: AssertionError

- name: add-accepts-short-ring
  severity: corrupts data
  meaning: >-
    ADD accepts a ring that is shorter than the queue, so the drive writes past its end.
  cures:
    - refuse the map or the ADD
  tests:
    destructive/conformance/test_add_queue.py::test_ring_shorter_than_the_queue_is_refused: AssertionError

- name: add-accepts-scattered-ring
  severity: corrupts data
  meaning: >-
    ADD accepts a ring whose pages are not contiguous on the bus, so the drive writes into other
    memory.
  cures:
    - refuse the map or the ADD
    - join the pages with an IOMMU or a list
  tests:
    destructive/conformance/test_add_queue.py::test_scattered_ring_is_refused_or_works: AssertionError

- name: add-takes-kernel-qid
  severity: corrupts data
  meaning: >-
    ADD during start-up takes a qid that the kernel is about to use.
  cures:
    - ENODEV
    - wait
    - a synchronous BIND
  tests:
    destructive/conformance/test_node_lifetime.py::test_add_during_start_up_takes_no_kernel_qid: AssertionError

- name: queues-outlive-take-back
  severity: corrupts data
  meaning: >-
    Queues live on after the GPU takes their memory back, so reads land in memory that has a new
    owner.
  cures:
    - delete the queues
    - reset the controller
  tests:
    destructive/peer/test_device_memory.py::test_take_back_of_a_ring_stops_its_queue: AssertionError
    destructive/peer/test_backends.py::test_no_dma_lands_after_a_take_back_under_io: AssertionError

- name: wrong-bus-addresses
  severity: corrupts data
  meaning: >-
    The caller gets the oldest node's bus addresses, which behind an IOMMU mean other memory to its
    own drive.
  cures:
    - return the addresses of the controller that asked
  tests:
    destructive/peer/test_two_controllers.py::test_each_controller_gets_its_own_bus_addresses: AssertionError

- name: remove-uses-freed-memory
  severity: crashes the kernel
  meaning: >-
    Removing a node that was opened touches freed memory, so an ordinary shutdown of Tutti can crash
    the host.
  cures:
    - keep the node's memory until its last user has gone
  tests:
    destructive/conformance/test_node_lifetime.py::test_removing_a_node_that_was_opened_is_clean: kernel

- name: absurd-page-count-warns
  severity: crashes the kernel
  meaning: >-
    An absurd page count causes a kernel warning, which halts a host that has `panic_on_warn`.
  cures:
    - refuse
  tests:
    safe/conformance/test_maps.py::test_absurd_page_count_is_refused_without_a_warning: WARNING

- name: info-under-stock-driver
  severity: crashes the kernel
  meaning: >-
    GET_DEV_INFO answers under the stock driver, by reading that driver's data as its own.
  cures:
    - refuse
  tests:
    destructive/conformance/test_bind.py::test_info_is_refused_under_the_stock_driver: AssertionError

- name: no-privilege-check
  severity: security
  meaning: >-
    No call checks privilege, so any user who can open a node can read and write all memory and take
    any drive.
  cures:
    - EPERM or EACCES, from the open or the call
  tests:
    safe/conformance/test_nodes.py::test_registers_need_privilege: AssertionError
    safe/conformance/test_nodes.py::test_dma_maps_need_privilege: AssertionError
    destructive/peer/test_device_memory.py::test_device_maps_need_privilege: AssertionError
    destructive/conformance/test_device_info.py::test_raw_admin_needs_privilege: AssertionError
    destructive/conformance/test_bind.py::test_bind_needs_privilege: AssertionError
    destructive/conformance/test_bind.py::test_unbind_needs_privilege: AssertionError
    destructive/conformance/test_node_lifetime.py::test_create_and_remove_need_privilege: AssertionError

- name: device-memory-mapped-for-all
  severity: security
  meaning: >-
    Device memory is mapped for every controller, so drives that were never given it can reach it.
  cures:
    - map it only for the controller that asked
  tests:
    destructive/peer/test_two_controllers.py::test_device_memory_is_mapped_only_for_the_controller_that_asked: AssertionError

- name: unmap-only-by-mapping-thread
  severity: leak
  meaning: >-
    Only the thread that made a map can unmap it, so a thread pool leaks pinned memory.
  cures:
    - let any user of the file unmap
  tests:
    safe/conformance/test_maps.py::test_another_thread_can_unmap: AssertionError
    safe/conformance/test_maps.py::test_a_forked_child_can_unmap: AssertionError

- name: ungrouped-map-leaks
  severity: leak
  meaning: >-
    Another thread's ungrouped map stays pinned until the module is unloaded.
  cures:
    - release it with the file or the thread
  tests:
    destructive/conformance/test_cascades.py::test_ungrouped_map_of_another_thread_goes_with_the_file: AssertionError

- name: dstrd-is-shifted
  severity: contract
  meaning: >-
    `dstrd` holds `1 << CAP.DSTRD`, so a client that follows the header rings the wrong doorbells.
  cures:
    - report the field of CAP as it is
  tests:
    destructive/conformance/test_device_info.py::test_dstrd_is_the_field_of_cap: AssertionError

- name: create-returns-positive
  severity: contract
  meaning: >-
    CREATE with an unwritable argument returns +16 and makes the node, which the caller takes for
    success.
  cures:
    - fail with EFAULT and make no node
  tests:
    destructive/conformance/test_node_lifetime.py::test_create_with_an_unwritable_argument_is_efault: AssertionError

- name: bind-takes-other-drives
  severity: contract
  meaning: >-
    BIND also takes every other driverless drive that has a node.
  cures:
    - bind only the drive that was named
  tests:
    destructive/conformance/test_bind.py::test_bind_leaves_another_driverless_drive_alone: AssertionError

- name: unbind-skips-shutdown
  severity: contract
  meaning: >-
    UNBIND leaves the controller running, so the drive's cache is not flushed and a power cut counts
    as unsafe.
  cures:
    - shut the controller down
    - disable it
  tests:
    destructive/conformance/test_bind.py::test_unbind_shuts_the_controller_down: AssertionError

- name: raw-admin-is-missing
  severity: contract
  meaning: >-
    RAW_ADMIN_CMD is advertised and missing.
  cures:
    - implement it
    - clear the capability bit
  tests:
    destructive/conformance/test_device_info.py::test_raw_admin_works_if_it_is_advertised: AssertionError

- name: add-returns-nvme-status
  severity: contract
  meaning: >-
    ADD returns an NVMe status as a positive value, which a caller that checks for -1 takes for
    success.
  cures:
    - refuse
    - use other qids
  tests:
    destructive/conformance/test_controller_errors.py::test_rejected_create_is_reported_as_an_errno: AssertionError

- name: stale-queue-pool
  severity: contract
  meaning: >-
    The qid pool outlives a rebind with another cap, so queues are refused or collide with the
    kernel's.
  cures:
    - build the pool anew at each bind
  tests:
    destructive/conformance/test_queue_budget.py::test_pool_follows_the_cap_across_a_rebind: AssertionError

- name: shadow-doorbells-starve-user-queues
  severity: contract
  meaning: >-
    On a drive with shadow doorbells, commands on user queues never complete.
  cures:
    - leave shadow doorbells off
  tests:
    destructive/conformance/test_shadow_doorbells.py::test_user_queues_complete_on_a_drive_with_shadow_doorbells: AssertionError

- name: unaligned-device-ring-not-found
  severity: contract
  meaning: >-
    A device ring off a 64 KiB boundary is not found. Tutti has cured this.
  cures:
    - look the ring up by its 64 KiB page
  tests:
    destructive/peer/test_device_memory.py::test_regression_vaddr_mask_finds_a_ring_off_the_64k_boundary: AssertionError

- name: cap-lowers-queue-ceiling
  severity: contract
  meaning: >-
    The kernel's queue cap lowers the ceiling for user queues too. Tutti has cured this.
  cures:
    - apply the cap to the kernel's queues alone
  tests:
    destructive/conformance/test_queue_budget.py::test_regression_cap_after_msix_leaves_the_ceiling_alone: AssertionError
