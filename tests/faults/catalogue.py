"""Each seeded fault, and the ordinary tests that must catch it.

The module's faults are in kernel_module/faults/. The drives' are QEMU's, and the GPU's are in
gpu.py.
"""

from dataclasses import dataclass, replace

from tests.faults.gpu import GPU_FAULTS
from tutti_qual.inventory.model import Vm, VmDrive
from tutti_qual.vm.hardware import DEFAULT_DRIVES


def _drive(*, fault: str | None = None, shadow: bool = False) -> VmDrive:
    """Few queues make a bind, and the leak verdict's filling of the pool, quick."""
    # The stalled drive holds a write back in proportion to the size of the one before it.
    block_size = 4096 if fault == "stall" else 512
    return VmDrive(block_size, queues=8, vectors=9, fault=fault, shadow_doorbells=shadow)


DRIVE_FAULTS = ("read-error", "write-error", "lost-writes", "stall")
HEALTHY_DRIVES = 2  # the first ones: the target, and one for tests that need a second
PLAIN = Vm(drives=(_drive(), _drive(), _drive(shadow=True)))
IOMMU = Vm(iommu=True, drives=(_drive(), _drive()))
SERVER = Vm(udev=True, drives=(replace(_drive(), size_mib=DEFAULT_DRIVES[1].size_mib), _drive()))
FAILING = Vm(drives=(_drive(), _drive(), *(_drive(fault=name) for name in DRIVE_FAULTS)))


@dataclass(frozen=True)
class Fault:
    name: str
    tests: tuple[str, ...]  # every one of them must fail
    vm: Vm = PLAIN
    drive: int = 0
    says: tuple[str, ...] = ()  # what the failure must contain

    @property
    def in_drive(self) -> bool:
        return bool(self.vm.drives[self.drive].fault)

    @property
    def in_module(self) -> bool:
        return not self.in_drive and self.name not in GPU_FAULTS


def _in(file: str, **faults: str | tuple[str, ...]) -> list[Fault]:
    return [
        Fault(
            name.replace("_", "-"),
            tuple(f"{file}::test_{x}" for x in ((tests,) if isinstance(tests, str) else tests)),
        )
        for name, tests in faults.items()
    ]


_SAFE, _BOUND, _PEER = "safe/conformance", "destructive/conformance", "destructive/peer"
_LADDER_IO = "destructive/ladder/test_smoke_io.py"

# So that tests in other files, such as the random, SIGKILL and race ones, are seen to fail too.
_MODEL = f"{_BOUND}/test_model.py::test_random_calls_agree_with_the_model"
_ALSO = {
    "destroy-releases-data-maps": (_MODEL,),
    "close-releases-others-maps": (_MODEL,),
    "close-leaks-pins": (
        f"{_BOUND}/test_sigkill.py::test_kill_during_bring_up_leaves_nothing[data]",
    ),
    "no-privilege-check": (
        f"{_BOUND}/test_device_info.py::test_raw_admin_needs_privilege",
        f"{_PEER}/test_device_memory.py::test_device_maps_need_privilege",
    ),
    "disk-shifted": (
        "destructive/test_filesystem.py::"
        "test_a_file_is_the_same_through_ext4_and_a_user_queue[posix_to_user_queue]",
    ),
    "qids-leak": (f"{_BOUND}/test_races.py::test_add_racing_a_release_leaks_no_qid[close]",),
}


def _stops_at(rung: int, name: str, *says: str, vm: Vm = PLAIN) -> Fault:
    test = "destructive/test_submission_gpu.py::test_first_contact_takes_one_new_thing_at_a_time"
    says += (f"stopped at rung {rung} of 7", "The GPU still runs kernels")
    return Fault(name, (f"{test}[gpu0]",), vm, says=says)


# The last two may damage the guest's memory.
_ON_A_SERVER = [
    *_in(
        "destructive/test_udev.py",
        unbind_races_udev="a_call_that_meets_udevs_probe_leaves_the_drive_sound[unbind]",
    ),
    *_in(
        f"{_PEER}/test_table_versions.py",
        newer_table_refused="each_version_of_the_page_table_is_accepted[from580]",
        older_table_refused="each_version_of_the_page_table_is_accepted[before580]",
    ),
    *_in(
        f"{_PEER}/test_device_memory.py",
        table_put_in_callback="take_back_releases_the_map",
        table_used_after_callback="take_back_releases_the_map",
        device_address_cut="sq_cq_and_data_are_placed_independently[host-host-device]",
        device_pages_assumed_contiguous="sq_cq_and_data_are_placed_independently[host-host-device]",
    ),
    *_in(
        _LADDER_IO,
        disk_lba_cut=(
            "the_block_device_tells_the_top_of_the_disk_from_every_block_below",
            "one_prp[depth64]",
        ),
        host_address_cut="one_prp[depth64]",
        ring_address_cut="one_prp[depth64]",
    ),
]

_DIRECT = [
    *_in(
        f"{_SAFE}/test_nodes.py",
        no_privilege_check=("registers_need_privilege", "dma_maps_need_privilege"),
    ),
    *_in(
        f"{_SAFE}/test_maps.py",
        huge_map_warns="absurd_page_count_is_refused_without_a_warning",
        partial_map_accepted="map_with_an_unmapped_tail_is_refused",
        unmap_rounds_to_64k="unmap_spares_the_map_at_the_64k_boundary_below",
        unmap_only_by_mapping_thread=("another_thread_can_unmap", "a_forked_child_can_unmap"),
        close_releases_others_maps="closing_one_file_spares_the_data_maps_of_another",
    ),
    *_in(f"{_SAFE}/test_groups.py", close_leaks_group_id="group_ids_are_the_lowest_free_from_one"),
    *_in(
        f"{_SAFE}/test_registers.py",
        mmap_ignores_offset="mmap_takes_offset_zero_and_at_most_the_bar",
    ),
    *_in(
        "safe/ladder/test_smoke.py", close_leaks_module_reference="create_names_a_node_that_opens"
    ),
    *_in(
        "destructive/ladder/test_smoke_bind.py",
        cap_ignored="device_info_leaves_room_for_user_queues",
        wrong_cq_doorbell="two_pairs_on_unspecified_maps_get_their_doorbells",
    ),
    *_in(
        _LADDER_IO,
        qids_leak="one_prp[depth64]",
        disk_write_misplaced="one_prp[depth64]",
        disk_write_dropped="a_block_device_write_is_read_by_a_user_queue[depth64]",
        disk_shifted="two_prps[depth64]",
        disk_read_flips_a_bit="prp_list[depth64]",
        queue_one_entry_short="rings_wrap_and_the_phase_flips[depth64]",
        destroy_releases_data_maps="data_maps_outlive_their_group[depth64]",
    ),
    *_in(
        f"{_BOUND}/test_add_queue.py",
        ring_shared="ring_in_use_is_refused",
        ring_size_unchecked="ring_shorter_than_the_queue_is_refused",
        ring_contiguity_unchecked="scattered_ring_is_refused_or_works[sq]",
    ),
    *_in(
        f"{_BOUND}/test_admin_ioctls.py",
        admin_ioctl_loses_data="admin_ioctls_bring_data_from_the_nodes_own_controller",
        admin_ioctl_loses_result="admin_ioctls_fill_in_the_result_and_nothing_after_it",
        admin_ioctl_hides_status="admin_ioctls_return_the_status_of_a_failed_command",
        admin_ioctl_ignores_bad_copy="admin_ioctls_refuse_a_bad_pointer",
        admin_ioctl_for_anyone="admin_ioctls_need_privilege",
        admin_ioctl_works_unbound="admin_ioctls_are_refused_without_a_bind",
    ),
    *_in(
        f"{_BOUND}/test_bind.py",
        info_under_stock_driver="info_is_refused_under_the_stock_driver",
        bind_ignores_open_disk="bind_spares_a_disk_that_is_open_exclusively",
        second_bind_reprobes="second_bind_disturbs_nothing",
        bind_takes_bystanders="bind_leaves_another_driverless_drive_alone",
        unbind_skips_shutdown="unbind_shuts_the_controller_down",
        unbind_ignores_mount="unbind_spares_a_mounted_disk",
    ),
    *_in(
        f"{_BOUND}/test_cascades.py",
        bus_addresses_swapped="bus_addresses_of_a_large_map_lead_to_its_pages",
        map_does_not_pin="map_pins_its_page_until_it_is_released[data-unmap]",
        close_leaks_pins="map_pins_its_page_until_it_is_released[data-close]",
        close_leaks_other_threads_map="ungrouped_map_of_another_thread_goes_with_the_file",
        queue_never_deleted="released_queue_is_gone_from_the_controller[destroy]",
        unmap_frees_live_ring="ring_stays_pinned_while_its_queue_lives[sq]",
        failed_delete_ignored="ring_stays_pinned_when_the_controller_will_not_delete_its_queue",
    ),
    *_in(
        f"{_BOUND}/test_races.py",
        racing_unbinds_both_win="racing_unbinds_have_one_winner",
        unbind_hangs_in_start_up="racing_binds_and_unbinds_end_in_a_sound_state",
    ),
    *_in(
        f"{_BOUND}/test_controller_errors.py",
        create_status_as_success="rejected_create_is_reported_as_an_errno",
    ),
    *_in(
        f"{_BOUND}/test_device_info.py",
        info_names_hidden_disk="info_names_the_disk_of_namespace_1",
        dstrd_as_stride="dstrd_is_the_field_of_cap",
        info_leaks_padding="info_zeroes_its_padding_and_its_obsolete_count",
        wrong_block_size="info_straight_after_bind_agrees_with_identify",
        max_transfer_overstated="largest_advertised_transfer_works_in_one_command",
        raw_admin_missing="raw_admin_works_if_it_is_advertised",
    ),
    *_in(
        f"{_BOUND}/test_queue_budget.py",
        cap_after_msix="regression_cap_after_msix_leaves_the_ceiling_alone",
        pool_survives_rebind="pool_follows_the_cap_across_a_rebind",
    ),
    *_in(
        f"{_PEER}/test_device_memory.py",
        vaddr_mask="regression_vaddr_mask_finds_a_ring_off_the_64k_boundary",
        peer_address_shifted="sq_cq_and_data_are_placed_independently[host-host-device]",
        peer_pin_leaks="device_pin_lasts_until_its_map_is_released[unmap]",
        take_back_leaves_queues="take_back_of_a_ring_stops_its_queue[sq]",
    ),
    *_in(
        f"{_PEER}/test_backends.py",
        take_back_lets_reads_land="no_dma_lands_after_a_take_back_under_io[nvidia]",
        take_back_ignored="take_back_racing_unmap_and_close_releases_once[nvidia]",
    ),
    *_in(
        f"{_PEER}/test_two_controllers.py",
        peer_mapping_leaks_on_remove="removing_another_node_leaks_no_dma_mapping",
        peer_maps_for_every_node="device_memory_is_mapped_only_for_the_controller_that_asked",
    ),
    *_in(
        f"{_PEER}/test_dmabuf.py",
        dmabuf_not_peer_to_peer="a_range_is_mapped_and_found_in_the_gpus_bar",
        dmabuf_offset_ignored="a_range_is_mapped_and_found_in_the_gpus_bar",
        dmabuf_host_pages_hidden="buffer_that_moved_to_host_memory_is_not_direct[last_page]",
    ),
    *_in(
        f"{_PEER}/test_dmabuf_backend.py",
        dmabuf_pin_leaks="device_pin_lasts_until_its_map_is_released[unmap]",
        dmabuf_take_back_ignored="no_dma_lands_after_a_take_back_under_io",
    ),
    *_in(
        f"{_BOUND}/test_device_info.py", dmabuf_only_advertised="map_dmabuf_is_there_if_advertised"
    ),
    _stops_at(1, "gpu-bar-full", "ENOMEM", "a BAR1 that is too small or full"),
    _stops_at(1, "gpu-buffer-moves-to-host", "not direct: 2 of 2 pages"),
    _stops_at(3, "gpu-memory-reads-as-ones", "is 0xff", "a peer's writes and not its reads"),
    _stops_at(4, "device-ring-shifted", "cannot fetch commands"),
    _stops_at(5, "registers-read-as-ones", "saw 0xffffffff", "driver's settings"),
    _stops_at(6, "doorbell-writes-lost", "a completion", "writes do not reach the drive"),
    _stops_at(7, "kernel-stores-unseen", "Test its fences"),
    Fault(
        "shadow-doorbells-on",
        (
            f"{_BOUND}/test_shadow_doorbells.py::"
            "test_user_queues_complete_on_a_drive_with_shadow_doorbells",
        ),
        drive=2,
    ),
    *_in(
        f"{_BOUND}/test_node_lifetime.py",
        refused_bind_detaches_nvme="bind_without_a_node_leaves_the_stock_driver",
        refused_bind_detaches_any_driver="bind_of_a_function_that_is_not_nvme_leaves_its_driver",
        create_ignores_bad_copy="create_with_an_unwritable_argument_is_efault",
        early_add_takes_kernel_qid="add_during_start_up_takes_no_kernel_qid",
        remove_forgets_pool="remove_does_not_forget_live_queues",
        # Last of its guest's faults, because it crashes it.
        remove_uses_freed_node="removing_a_node_that_was_opened_is_clean",
    ),
    Fault(
        "peer-addresses-of-oldest-node",
        (
            f"{_PEER}/test_two_controllers.py::test_each_controller_gets_its_own_bus_addresses[nvidia]",
        ),
        IOMMU,
    ),
    Fault(
        "host-pages-mapped-singly",
        (f"{_BOUND}/test_add_queue.py::test_ring_on_a_huge_page_is_contiguous_behind_an_iommu",),
        IOMMU,
    ),
    _stops_at(
        2, "device-address-untranslated", "The doctor saw: IOMMU 0000:00:04.0: problem", vm=IOMMU
    ),
    *(replace(fault, vm=SERVER) for fault in _ON_A_SERVER),
    *(
        Fault(f"drive-{name}", (f"{_LADDER_IO}::test_one_prp[depth64]",), FAILING, drive)
        for drive, name in enumerate(DRIVE_FAULTS, HEALTHY_DRIVES)
    ),
]
FAULTS = [replace(fault, tests=fault.tests + _ALSO.get(fault.name, ())) for fault in _DIRECT]
