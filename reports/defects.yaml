# The known defects of Tutti's module, worst first. docs/reports.md describes the format.
# The terminal shows the first sentence of each meaning, so keep that one short.
# After a change, run `python -m tests.conformance.checks_page` to rewrite docs/checks.md.

- name: unmap-rounds-to-64k
  severity: corrupts data
  meaning: >-
    UNMAP can release the wrong map. It takes the one at the 64 KiB boundary below, so the drive
    goes on using pages that are free.
  cures:
    - match a host map by its own 4 KiB page
  tests:
    safe/conformance/test_maps.py::test_unmap_spares_the_map_at_the_64k_boundary_below:
      'page just above it: expected success'

- name: close-releases-others-maps
  severity: corrupts data
  meaning: >-
    A close unpins other files' buffers. It releases every DATA map that its opening thread made,
    while the drive still uses them.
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
    A range with an unmapped tail is mapped in part, with no error. The drive is then aimed at
    addresses that were never filled in.
  cures:
    - refuse the MAP
  tests:
    safe/conformance/test_maps.py::test_map_with_an_unmapped_tail_is_refused:
      'inaccessible: expected a refusal, saw success'

- name: unmap-frees-live-ring
  severity: corrupts data
  meaning: >-
    The ring of a live queue can be unpinned. The controller goes on using the free page.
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
    DESTROY unpins the rings of a queue that was not deleted. The controller can then write to free
    pages.
  cures:
    - keep the pin until the unbind
    - reset the controller, if it still has the queue
  tests:
    destructive/conformance/test_cascades.py::test_ring_stays_pinned_when_the_controller_will_not_delete_its_queue:
      'alive on a page that is free|Delete I/O CQ'

- name: ring-shared
  severity: corrupts data
  meaning: >-
    ADD accepts a ring that another queue uses. The two queues then run each other's commands.
  cures:
    - refuse the ADD
  tests:
    destructive/conformance/test_add_queue.py::test_ring_in_use_is_refused:
      'ring that is in use: .* saw success'

- name: ring-size-unchecked
  severity: corrupts data
  meaning: >-
    ADD accepts a ring that is shorter than the queue. The controller runs into whatever memory
    follows it.
  cures:
    - refuse the MAP or the ADD
  tests:
    destructive/conformance/test_add_queue.py::test_ring_shorter_than_the_queue_is_refused:
      'too short: .* saw success'

- name: ring-contiguity-unchecked
  severity: corrupts data
  meaning: >-
    ADD accepts a ring that is scattered on the bus. The controller runs off its first page into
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
    A queue lives on after the GPU takes its ring back. The controller runs commands from memory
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
    Reads land in GPU memory that was taken back. They overwrite its new owner's data.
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
    Behind an IOMMU, a second drive's DMA to the GPU goes astray. Every caller gets the addresses of
    the oldest node's controller.
  cures:
    - return the addresses of the caller's controller
  tests:
    destructive/peer/test_two_controllers.py::test_each_controller_gets_its_own_bus_addresses:
      'device addresses that its node gave|DMAR'

- name: bind-ignores-open-disk
  severity: corrupts data
  meaning: >-
    BIND takes a disk that is open exclusively. Whoever had it loses its writes.
  cures:
    - refuse the BIND
  tests:
    destructive/conformance/test_bind.py::test_bind_spares_a_disk_that_is_open_exclusively:
      'open exclusively: .* saw success'

- name: unbind-ignores-mount
  severity: corrupts data
  meaning: >-
    UNBIND takes a mounted disk. The filesystem loses its writes.
  cures:
    - refuse the UNBIND
  tests:
    destructive/conformance/test_bind.py::test_unbind_spares_a_mounted_disk:
      'is mounted: .* saw success|I/O error|EXT4-fs'

- name: second-bind-reprobes
  severity: corrupts data
  meaning: >-
    A second BIND probes the drive again. That ends the first process's queues, with their writes in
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
    A BIND that is refused still detaches nvme. So a mistyped address takes a disk from the host.
  cures:
    - check everything before detaching a driver
  tests:
    destructive/conformance/test_node_lifetime.py::test_bind_without_a_node_leaves_the_stock_driver:
      'after a refused BIND: .* saw None'

- name: refused-bind-detaches-any-driver
  severity: corrupts data
  meaning: >-
    A refused BIND detaches the driver of any PCI device. It may be the GPU's or the network card's.
  cures:
    - check the class before detaching a driver
  tests:
    destructive/conformance/test_node_lifetime.py::test_bind_of_a_function_that_is_not_nvme_leaves_its_driver:
      'after a refused BIND: .* saw None'

- name: remove-uses-freed-node
  severity: crashes the kernel
  meaning: >-
    Removing a node that was ever opened touches freed memory. So does unloading the module while it
    has one.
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
    An UNBIND soon after a BIND hangs, and no signal ends it. It switches the function off under the
    start-up's commands.
  cures:
    - detach the driver before the function is disabled
    - a synchronous BIND
    - refuse the UNBIND until the start-up ends
  tests:
    destructive/conformance/test_races.py::test_racing_binds_and_unbinds_end_in_a_sound_state:
      'did not return within'
    "*":
      'is stuck.*flush_work\S*\s+\S+ nvme_remove\S* \[snvme\].*snvm_'

- name: info-under-stock-driver
  severity: crashes the kernel
  meaning: >-
    GET_DEV_INFO reads the stock driver's private data as its own. It answers with garbage, or
    crashes.
  cures:
    - refuse unless snvme has the drive
  tests:
    destructive/conformance/test_bind.py::test_info_is_refused_under_the_stock_driver:
      'while nvme has the drive: .* saw success|snvme_find_get_ns'

- name: huge-map-warns
  severity: crashes the kernel
  meaning: >-
    An absurd page count causes a kernel warning. That panics a host that has panic_on_warn.
  cures:
    - refuse the MAP before allocating
  tests:
    safe/conformance/test_maps.py::test_absurd_page_count_is_refused_without_a_warning:
      'WARNING|tainted by a warning'

- name: no-privilege-check
  severity: security
  meaning: >-
    Any user can bind a drive and aim its DMA at any memory. No call checks privilege.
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

- name: admin-ioctl-for-anyone
  severity: security
  meaning: >-
    Any user can send admin commands. Linux's admin ioctls on the device node check no privilege,
    and Format is one such command.
  cures:
    - EPERM or EACCES, from the open or the call
  tests:
    destructive/conformance/test_admin_ioctls.py::test_admin_ioctls_need_privilege:
      'without privilege: .* saw success'

- name: peer-maps-for-every-node
  severity: security
  meaning: >-
    GPU memory is mapped for every controller that has a node. Each can reach it, and a ninth node
    overruns the table of those mappings.
  cures:
    - map only for the caller's controller
  tests:
    destructive/peer/test_two_controllers.py::test_device_memory_is_mapped_only_for_the_controller_that_asked:
      'was mapped for: expected 1, saw [2-9]'

- name: close-leaks-other-threads-map
  severity: leak
  meaning: >-
    A map can stay pinned until the module is unloaded. That happens to an ungrouped one made by
    another thread than the file's opener.
  cures:
    - release it with the file or the thread
  tests:
    destructive/conformance/test_cascades.py::test_ungrouped_map_of_another_thread_goes_with_the_file:
      'still pinned'

- name: peer-mapping-leaks-on-remove
  severity: leak
  meaning: >-
    Removing a node leaks a GPU DMA mapping in each live map. The GPU driver is never asked to undo
    the one for that controller.
  cures:
    - remember the controller of each mapping
    - map only for the caller's controller
  tests:
    destructive/peer/test_two_controllers.py::test_removing_another_node_leaks_no_dma_mapping:
      'never unmapped'

- name: unmap-only-by-mapping-thread
  severity: leak
  meaning: >-
    Only the thread that made a map can unmap it. A thread pool leaves memory pinned until the file
    closes.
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
    User queues never complete on a drive that offers shadow doorbells. The module turns them on,
    and user queues cannot reach them.
  cures:
    - leave them off
  tests:
    destructive/conformance/test_shadow_doorbells.py::test_user_queues_complete_on_a_drive_with_shadow_doorbells:
      'expected a completion'

- name: info-names-hidden-disk
  severity: contract
  meaning: >-
    GET_DEV_INFO names a disk that cannot be opened or mounted. On a drive that may have several
    ports, it gives the hidden multipath path.
  cures:
    - name the multipath head
    - load with snvme_core.multipath=0
  tests:
    destructive/conformance/test_device_info.py::test_info_names_the_disk_of_namespace_1:
      'saw /dev/snvme\d+c\d+n\d+'

- name: host-pages-mapped-singly
  severity: contract
  meaning: >-
    Behind an IOMMU, no host ring of several pages can work. Memory is mapped a page at a time, so
    it is not contiguous on the bus.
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
    UNBIND leaves the controller running. It gets no shutdown notice, so its write cache is not
    flushed.
  cures:
    - shut it down
    - disable it
  tests:
    destructive/conformance/test_bind.py::test_unbind_shuts_the_controller_down:
      'still running'

- name: bind-takes-bystanders
  severity: contract
  meaning: >-
    BIND also takes every other driverless drive that has a node. Its owner may not have set it up
    yet.
  cures:
    - probe only the function that was named
  tests:
    destructive/conformance/test_bind.py::test_bind_leaves_another_driverless_drive_alone:
      'expected None, saw snvme'

- name: early-add-takes-kernel-qid
  severity: contract
  meaning: >-
    An ADD during start-up takes one of the kernel's queue ids. The ADD fails, or the drive comes up
    short of queues or without a disk.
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
    The pool of queue ids outlives a rebind with another cap. Ids are then lost, or are the kernel's
    own.
  cures:
    - make the pool anew at each bind, and forget the queues of the bind before
  tests:
    destructive/conformance/test_queue_budget.py::test_pool_follows_the_cap_across_a_rebind:
      'rebind with another cap'

- name: remove-forgets-pool
  severity: contract
  meaning: >-
    REMOVE forgets the ids of live queues. The next process is offered one that is in use, and gets
    no queue.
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
    ADD returns the controller's refusal as a positive value. A caller that checks for -1 takes that
    for success.
  cures:
    - return an errno
    - use other queue ids
  tests:
    destructive/conformance/test_controller_errors.py::test_rejected_create_is_reported_as_an_errno:
      'saw the positive return value'

- name: create-ignores-bad-copy
  severity: contract
  meaning: >-
    CREATE with an unwritable argument returns 16. It makes a node whose number nobody learns.
  cures:
    - return EFAULT and undo the node
  tests:
    destructive/conformance/test_node_lifetime.py::test_create_with_an_unwritable_argument_is_efault:
      'saw (the positive return value|one made)'

- name: racing-unbinds-both-win
  severity: contract
  meaning: >-
    Two racing UNBINDs both succeed. Nothing serialises the control calls, so both act on the drive.
  cures:
    - hold a lock across each control call
  tests:
    destructive/conformance/test_races.py::test_racing_unbinds_have_one_winner:
      'saw 0 and 0'

- name: admin-ioctl-works-unbound
  severity: contract
  meaning: >-
    An admin ioctl succeeds while snvme does not have the drive. It reaches another driver's
    controller, or none.
  cures:
    - refuse it
  tests:
    destructive/conformance/test_admin_ioctls.py::test_admin_ioctls_are_refused_without_a_bind:
      'while the drive has .* saw success'

- name: admin-ioctl-hides-status
  severity: contract
  meaning: >-
    A failed admin command looks like a success. The admin ioctl returns 0.
  cures:
    - return the NVMe status, as Linux does
  tests:
    destructive/conformance/test_admin_ioctls.py::test_admin_ioctls_return_the_status_of_a_failed_command:
      'expected the status 0x2, saw 0\b'

- name: admin-ioctl-loses-data
  severity: contract
  meaning: >-
    An admin ioctl succeeds without its controller's data.
  cures:
    - copy the data of the node's own controller to the caller
  tests:
    destructive/conformance/test_admin_ioctls.py::test_admin_ioctls_bring_data_from_the_nodes_own_controller:
      'the serial from Identify'

- name: admin-ioctl-loses-result
  severity: contract
  meaning: >-
    An admin ioctl's result is missing or misplaced.
  cures:
    - store it in the structure that the ioctl's number names
  tests:
    destructive/conformance/test_admin_ioctls.py::test_admin_ioctls_fill_in_the_result_and_nothing_after_it:
      'the result of NVME_IOCTL'

- name: admin-ioctl-ignores-bad-copy
  severity: contract
  meaning: >-
    An admin ioctl succeeds with a bad pointer.
  cures:
    - EFAULT
  tests:
    destructive/conformance/test_admin_ioctls.py::test_admin_ioctls_refuse_a_bad_pointer:
      '(null argument|unmapped buffer): .* saw success'

- name: raw-admin-missing
  severity: contract
  meaning: >-
    RAW_ADMIN_CMD is advertised and missing. A program that trusts the capability bit fails.
  cures:
    - implement it
    - clear the bit
  tests:
    destructive/conformance/test_device_info.py::test_raw_admin_works_if_it_is_advertised:
      'which is advertised: expected success'

- name: dstrd-as-stride
  severity: contract
  meaning: >-
    GET_DEV_INFO gives 1 << CAP.DSTRD as dstrd. A program that works doorbells out from it rings the
    wrong ones.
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
    The kernel's queue cap leaves users no queue. It also lowers the number that the controller is
    asked for. Tutti has mended this.
  cures:
    - apply the cap after the controller's grant
  tests:
    destructive/conformance/test_queue_budget.py::test_regression_cap_after_msix_leaves_the_ceiling_alone:
      'with cap (\d+): .* saw \(\d+, \1\)'
