# The known defects of Tutti's module, worst first. docs/reports.md describes the format.
# After a change, run `python -m tests.conformance.checks_page` to rewrite docs/checks.md.

- name: unmap-rounds-to-64k
  severity: corrupts data
  meaning: >-
    UNMAP can release the map at the 64 KiB boundary below, so the drive goes on using pages that
    are free.
  cures:
    - match a host map by its own 4 KiB page
  tests:
    safe/conformance/test_maps.py::test_unmap_spares_the_map_at_the_64k_boundary_below:
      'page just above it: expected success'

- name: close-releases-others-maps
  severity: corrupts data
  meaning: >-
    Closing any file releases the DATA maps that its thread made through other files, while the
    drive still uses them.
  cures:
    - release only the closed file's maps
  tests:
    safe/conformance/test_maps.py::test_closing_one_file_spares_the_data_maps_of_another:
      'after another file''s close: expected success'
    destructive/conformance/test_model.py::test_random_calls_agree_with_the_model:
      'while another changed: .* lost DATA at a close'

- name: partial-map-accepted
  severity: corrupts data
  meaning: >-
    A range with an unmapped tail is mapped in part with no error, so the drive is aimed at
    addresses that were never filled in.
  cures:
    - refuse the MAP
  tests:
    safe/conformance/test_maps.py::test_map_with_an_unmapped_tail_is_refused:
      'inaccessible: expected a refusal, saw success'

- name: unmap-frees-live-ring
  severity: corrupts data
  meaning: >-
    The ring of a live queue can be unpinned, and the controller goes on using the free page.
  cures:
    - refuse the UNMAP
    - defer the unpin
    - delete the queue
  tests:
    destructive/conformance/test_cascades.py::test_ring_stays_pinned_while_its_queue_lives:
      'an UNMAP has unpinned'
    destructive/peer/test_device_memory.py::test_device_ring_stays_pinned_while_its_queue_lives:
      'an UNMAP has unpinned'

- name: failed-delete-ignored
  severity: corrupts data
  meaning: >-
    DESTROY unpins the rings of a queue that the controller refused to delete, which can then write
    to free pages.
  cures:
    - keep the pin until the unbind
    - reset the controller
  tests:
    destructive/conformance/test_cascades.py::test_ring_stays_pinned_when_the_controller_will_not_delete_its_queue:
      'alive on a page that is free|Delete I/O CQ'

- name: ring-shared
  severity: corrupts data
  meaning: >-
    ADD accepts a ring that another queue uses, so two queues run each other's commands.
  cures:
    - refuse the ADD
  tests:
    destructive/conformance/test_add_queue.py::test_ring_in_use_is_refused:
      'ring that is in use: .* saw success'

- name: ring-size-unchecked
  severity: corrupts data
  meaning: >-
    ADD accepts a ring that is shorter than the queue, and the controller runs into whatever memory
    follows it.
  cures:
    - refuse the MAP or the ADD
  tests:
    destructive/conformance/test_add_queue.py::test_ring_shorter_than_the_queue_is_refused:
      'too short: .* saw success'

- name: ring-contiguity-unchecked
  severity: corrupts data
  meaning: >-
    ADD accepts a ring that is scattered on the bus, and the controller runs off its first page into
    other memory.
  cures:
    - refuse the MAP or the ADD
    - join the pages with an IOMMU or a list
  tests:
    destructive/conformance/test_add_queue.py::test_scattered_ring_is_refused_or_works:
      'scattered on the bus: .* saw success'

- name: take-back-leaves-queues
  severity: corrupts data
  meaning: >-
    A queue lives on after the GPU takes its ring back, so the controller runs commands from memory
    that has a new owner.
  cures:
    - delete the queue
    - reset the controller
    - pin persistently
  tests:
    destructive/peer/test_device_memory.py::test_take_back_of_a_ring_stops_its_queue:
      'the GPU has taken back: expected the queue to be gone'

- name: take-back-lets-reads-land
  severity: corrupts data
  meaning: >-
    Reads land in GPU memory that was taken back, and overwrite its new owner's data.
  cures:
    - delete the queues that could use it
    - reset the controller
    - pin persistently
  tests:
    destructive/peer/test_backends.py::test_no_dma_lands_after_a_take_back_under_io:
      'saw its data land'

- name: peer-addresses-of-oldest-node
  severity: corrupts data
  meaning: >-
    Every caller gets the GPU addresses of the oldest node's controller, so behind an IOMMU a second
    drive's DMA goes astray.
  cures:
    - return the addresses of the caller's controller
  tests:
    destructive/peer/test_two_controllers.py::test_each_controller_gets_its_own_bus_addresses:
      'device addresses that its node gave|DMAR'

- name: bind-ignores-open-disk
  severity: corrupts data
  meaning: >-
    BIND takes a disk that is open exclusively, and whoever had it loses its writes.
  cures:
    - refuse the BIND
  tests:
    destructive/conformance/test_bind.py::test_bind_spares_a_disk_that_is_open_exclusively:
      'open exclusively: .* saw success'

- name: unbind-ignores-mount
  severity: corrupts data
  meaning: >-
    UNBIND takes a mounted disk, and the filesystem loses its writes.
  cures:
    - refuse the UNBIND
  tests:
    destructive/conformance/test_bind.py::test_unbind_spares_a_mounted_disk:
      'is mounted: .* saw success|I/O error|EXT4-fs'

- name: second-bind-reprobes
  severity: corrupts data
  meaning: >-
    A second BIND probes the drive again, which ends the first process's queues with their writes in
    flight.
  cures:
    - do nothing
    - refuse the BIND
  tests:
    destructive/conformance/test_bind.py::test_second_bind_disturbs_nothing:
      'detached and probed again'

- name: refused-bind-detaches-nvme
  severity: corrupts data
  meaning: >-
    A BIND that is refused for want of a node still detaches nvme, so a mistyped address takes a
    disk from the host.
  cures:
    - check everything before detaching a driver
  tests:
    destructive/conformance/test_node_lifetime.py::test_bind_without_a_node_leaves_the_stock_driver:
      'after a refused BIND: .* saw None'

- name: refused-bind-detaches-any-driver
  severity: corrupts data
  meaning: >-
    A BIND of a function that is not NVMe detaches its driver, be it the GPU's or the network
    card's.
  cures:
    - check the class before detaching a driver
  tests:
    destructive/conformance/test_node_lifetime.py::test_bind_of_a_function_that_is_not_nvme_leaves_its_driver:
      'after a refused BIND: .* saw None'

- name: remove-uses-freed-node
  severity: crashes the kernel
  meaning: >-
    Removing a node that was ever opened, or unloading the module with one, touches freed memory.
  cures:
    - let the kernel release the character device before the node is freed
  tests:
    destructive/conformance/test_node_lifetime.py::test_removing_a_node_that_was_opened_is_clean:
      'kernel crashed|list_del corruption|Poison overwritten'
    "*":
      'cd_forget'

- name: unbind-hangs-in-start-up
  severity: crashes the kernel
  meaning: >-
    UNBIND switches the function off under the start-up's commands, and then hangs beyond the reach
    of any signal.
  cures:
    - detach the driver before the function is disabled
    - a synchronous BIND
    - refuse the UNBIND until the start-up ends
  tests:
    destructive/conformance/test_races.py::test_racing_binds_and_unbinds_end_in_a_sound_state:
      'did not return within'
    "*":
      'is stuck.*flush_work.*snvm_(un|re)bind_driver'

- name: info-under-stock-driver
  severity: crashes the kernel
  meaning: >-
    GET_DEV_INFO reads the stock driver's private data as its own, and answers with garbage or
    crashes.
  cures:
    - refuse unless snvme has the drive
  tests:
    destructive/conformance/test_bind.py::test_info_is_refused_under_the_stock_driver:
      'while nvme has the drive: .* saw success|snvme_find_get_ns'

- name: huge-map-warns
  severity: crashes the kernel
  meaning: >-
    An absurd page count causes a kernel warning, which panics a host that has panic_on_warn.
  cures:
    - refuse the MAP before allocating
  tests:
    safe/conformance/test_maps.py::test_absurd_page_count_is_refused_without_a_warning:
      'WARNING|tainted by a warning'

- name: no-privilege-check
  severity: security
  meaning: >-
    No call checks privilege, so any user can bind a drive, write its registers and aim its DMA at
    any memory.
  cures:
    - EPERM or EACCES, from the open or the call
  tests:
    safe/conformance/test_nodes.py::test_registers_need_privilege:
      'without privilege: .* saw success'
    safe/conformance/test_nodes.py::test_dma_maps_need_privilege:
      'without privilege: .* saw success'
    destructive/peer/test_device_memory.py::test_device_maps_need_privilege:
      'without privilege: .* saw success'
    destructive/conformance/test_device_info.py::test_raw_admin_needs_privilege:
      'without privilege: .* saw success'
    destructive/conformance/test_bind.py::test_bind_needs_privilege:
      'without privilege: .* saw success'
    destructive/conformance/test_bind.py::test_unbind_needs_privilege:
      'without privilege: .* saw success'
    destructive/conformance/test_node_lifetime.py::test_create_and_remove_need_privilege:
      'without privilege: .* saw success'

- name: peer-maps-for-every-node
  severity: security
  meaning: >-
    GPU memory is mapped for every controller that has a node, and a ninth node overruns the table
    of those mappings.
  cures:
    - map only for the caller's controller
  tests:
    destructive/peer/test_two_controllers.py::test_device_memory_is_mapped_only_for_the_controller_that_asked:
      'was mapped for: expected 1, saw [2-9]'

- name: close-leaks-other-threads-map
  severity: leak
  meaning: >-
    An ungrouped map made by another thread than the file's opener stays pinned until the module is
    unloaded.
  cures:
    - release it with the file or the thread
  tests:
    destructive/conformance/test_cascades.py::test_ungrouped_map_of_another_thread_goes_with_the_file:
      'still pinned'

- name: peer-mapping-leaks-on-remove
  severity: leak
  meaning: >-
    Removing a node leaks the GPU driver's DMA mapping for that controller in every device map that
    is alive.
  cures:
    - remember the controller of each mapping
    - map only for the caller's controller
  tests:
    destructive/peer/test_two_controllers.py::test_removing_another_node_leaks_no_dma_mapping:
      'never unmapped'

- name: unmap-only-by-mapping-thread
  severity: leak
  meaning: >-
    Only the thread that made a map can unmap it, so a thread pool leaves memory pinned until the
    file closes.
  cures:
    - keep maps by file or by process
  tests:
    safe/conformance/test_maps.py::test_another_thread_can_unmap:
      'another thread: expected success'
    safe/conformance/test_maps.py::test_a_forked_child_can_unmap:
      'another thread: expected success'

- name: shadow-doorbells-on
  severity: contract
  meaning: >-
    On a drive that offers shadow doorbells, the module turns them on and user queues never complete
    a command.
  cures:
    - leave them off
  tests:
    destructive/conformance/test_shadow_doorbells.py::test_user_queues_complete_on_a_drive_with_shadow_doorbells:
      'expected a completion'

- name: info-names-hidden-disk
  severity: contract
  meaning: >-
    On a drive that may have several ports, GET_DEV_INFO names a hidden path, which cannot be opened
    or mounted.
  cures:
    - name the multipath head
    - load with snvme_core.multipath=0
  tests:
    destructive/conformance/test_device_info.py::test_info_names_the_disk_of_namespace_1:
      'saw /dev/snvme\d+c\d+n\d+'

- name: host-pages-mapped-singly
  severity: contract
  meaning: >-
    Host memory is mapped a page at a time, so behind an IOMMU no ring of several pages is
    contiguous on the bus.
  cures:
    - map a range as one
    - boot with iommu=pt
    - load with io_queue_depth=64
  tests:
    destructive/conformance/test_add_queue.py::test_ring_on_a_huge_page_is_contiguous_behind_an_iommu:
      'behind an IOMMU: expected (one run|success, saw EINVAL)'

- name: unbind-skips-shutdown
  severity: contract
  meaning: >-
    UNBIND leaves the controller running with no shutdown notice, so its write cache is not flushed.
  cures:
    - shut it down
    - disable it
  tests:
    destructive/conformance/test_bind.py::test_unbind_shuts_the_controller_down:
      'still running'

- name: bind-takes-bystanders
  severity: contract
  meaning: >-
    BIND also takes every other driverless drive that has a node, before its owner has set it up.
  cures:
    - probe only the function that was named
  tests:
    destructive/conformance/test_bind.py::test_bind_leaves_another_driverless_drive_alone:
      'expected None, saw snvme'

- name: early-add-takes-kernel-qid
  severity: contract
  meaning: >-
    An ADD during start-up takes one of the kernel's queue ids, and the drive comes up short of
    queues or without a disk.
  cures:
    - ENODEV until the start-up ends
    - wait for it
    - a synchronous BIND
  tests:
    destructive/conformance/test_node_lifetime.py::test_add_during_start_up_takes_no_kernel_qid:
      'the qid of the first ADD after BIND: .* saw (\d|the answer (\+|EIO))'

- name: pool-survives-rebind
  severity: contract
  meaning: >-
    The pool of queue ids outlives a rebind with another cap, so ids are lost or are the kernel's
    own.
  cures:
    - make the pool anew at each bind
  tests:
    destructive/conformance/test_queue_budget.py::test_pool_follows_the_cap_across_a_rebind:
      'rebind with another cap'

- name: remove-forgets-pool
  severity: contract
  meaning: >-
    REMOVE forgets the ids of live queues, so the next process is offered one that is in use and
    gets no queue.
  cures:
    - refuse the REMOVE
    - remember the ids
    - refuse ADD until a rebind
  tests:
    destructive/conformance/test_node_lifetime.py::test_remove_does_not_forget_live_queues:
      'offered again'

- name: create-status-as-success
  severity: contract
  meaning: >-
    ADD returns the controller's refusal as a positive value, which a caller that checks for -1
    takes for success.
  cures:
    - return an errno
    - use other queue ids
  tests:
    destructive/conformance/test_controller_errors.py::test_rejected_create_is_reported_as_an_errno:
      'saw the positive return value'

- name: create-ignores-bad-copy
  severity: contract
  meaning: >-
    CREATE with an unwritable argument returns 16, and makes a node whose number nobody learns.
  cures:
    - return EFAULT and undo the node
  tests:
    destructive/conformance/test_node_lifetime.py::test_create_with_an_unwritable_argument_is_efault:
      'saw (the positive return value|one made)'

- name: racing-unbinds-both-win
  severity: contract
  meaning: >-
    Two racing UNBINDs both succeed, because nothing serialises the control calls, and both act on
    the drive.
  cures:
    - hold a lock across each control call
  tests:
    destructive/conformance/test_races.py::test_racing_unbinds_have_one_winner:
      'saw 0 and 0'

- name: raw-admin-missing
  severity: contract
  meaning: >-
    RAW_ADMIN_CMD is advertised and missing, so a program that trusts the capability bit fails.
  cures:
    - implement it
    - clear the bit
  tests:
    destructive/conformance/test_device_info.py::test_raw_admin_works_if_it_is_advertised:
      'which is advertised: expected success'

- name: dstrd-as-stride
  severity: contract
  meaning: >-
    GET_DEV_INFO gives 1 << CAP.DSTRD as dstrd, so a program that works doorbells out from it rings
    the wrong ones.
  cures:
    - give the field itself
  tests:
    destructive/conformance/test_device_info.py::test_dstrd_is_the_field_of_cap:
      'dstrd against CAP.DSTRD'

- name: vaddr-mask
  severity: contract
  meaning: >-
    ADD does not find a GPU ring that is off a 64 KiB boundary. Tutti has mended this.
  cures:
    - round the address by the map's own page size
  tests:
    destructive/peer/test_device_memory.py::test_regression_vaddr_mask_finds_a_ring_off_the_64k_boundary:
      'rings to be found'

- name: cap-after-msix
  severity: contract
  meaning: >-
    The kernel's queue cap also lowers the number of queues asked for, which leaves users none.
    Tutti has mended this.
  cures:
    - apply the cap after the controller's grant
  tests:
    destructive/conformance/test_queue_budget.py::test_regression_cap_after_msix_leaves_the_ceiling_alone:
      'with cap (\d+): .* saw \(\d+, \1\)'
