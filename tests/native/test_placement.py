"""CPUs and links as sysfs shows them, and the verdict on bandwidth against a link."""

import pytest

from tutti_qual.host.placement import cores_near, route_of, share_of_cores
from tutti_qual.suites.destructive.performance.link import complaint

GEN4_X4 = 7512  # MiB/s: 16 GT/s, 128b/130b, four lanes


def function(parent, name, now=None, best=None, **files):
    folder = parent / name
    folder.mkdir(parents=True)
    for which, link in (("current", now), ("max", best or now)):
        if link:
            files[f"{which}_link_speed"] = f"{link[0]} GT/s PCIe"
            files[f"{which}_link_width"] = link[1]
    for file, text in files.items():
        (folder / file).write_text(f"{text}\n")
    return folder


def drive_below(root, *links):
    for bus, link in enumerate(links):
        root = function(root, f"0000:0{bus}:00.0", *link)
    return root


@pytest.mark.parametrize(
    ("links", "trained", "possible"),
    [
        ([[(16.0, 4), (32.0, 16)], [(16.0, 4)]], GEN4_X4, GEN4_X4),
        ([[(16.0, 2), (16.0, 4)], [(16.0, 2), (16.0, 4)]], GEN4_X4 / 2, GEN4_X4),
        ([[(5.0, 4)], [(5.0, 4), (16.0, 4)]], 1907, 1907),
        ([[(8.0, 2)], [(8.0, 2), (16.0, 16)], [(16.0, 4)], [(16.0, 4)]], GEN4_X4 / 4, GEN4_X4 / 4),
    ],
    ids=["full", "lost-lanes", "slow-slot", "narrow-switch-uplink"],
)
def test_the_narrowest_link_counts(tmp_path, links, trained, possible):
    route = route_of(drive_below(tmp_path, *links))
    assert (route.trained_mib_s, route.possible_mib_s) == pytest.approx((trained, possible), 1e-3)


def test_an_emulated_or_silent_link_is_no_link(tmp_path):
    qemu = function(tmp_path, "0000:00:04.0", (2.5, 1), vendor="0x1b36", device="0x0010")
    assert route_of(qemu) is None
    assert route_of(function(tmp_path, "0000:00:05.0", ("Unknown", 0))) is None


@pytest.mark.parametrize(
    ("share", "trained", "words"),
    [(0.43, 1, "under 50%"), (0.45, 0.5, "trained below"), (1.1, 1, "more than the link")],
)
def test_a_slow_or_impossible_figure_is_explained(share, trained, words):
    assert words in complaint(share * GEN4_X4, trained * GEN4_X4, GEN4_X4)
    assert complaint(0.86 * GEN4_X4, GEN4_X4, GEN4_X4) == ""


def test_threads_go_one_to_a_core_on_the_drives_node(tmp_path):
    for cpu in range(8):
        siblings = f"{cpu % 4},{cpu % 4 + 4}"
        function(tmp_path, f"cpu{cpu}/topology", thread_siblings_list=siblings)
    drive = function(tmp_path, "drive", local_cpulist="2-3,6-7")
    assert cores_near(drive, set(range(8)), tmp_path) == [3, 2]
    assert cores_near(drive, {0, 1, 6}, tmp_path) == [6]
    assert cores_near(drive, {0, 4}, tmp_path) == [0]


def test_drives_divide_the_cores_of_their_own_node():
    near = {drive: range(16) if drive % 2 else range(16, 32) for drive in range(24)}
    shares = [share_of_cores(near, drive) for drive in near]
    assert all(shares) and sorted(cpu for share in shares for cpu in share) == [*range(32)]
    few = dict.fromkeys(range(4), (7, 6))
    assert [share_of_cores(few, drive) for drive in few] == [[7], [6], [7], [6]]
