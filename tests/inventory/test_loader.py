import codecs
import dataclasses
import json
from datetime import date
from pathlib import Path

import pytest

from tutti_native.pci import Bdf
from tutti_qual import inventory
from tutti_qual.cli import main
from tutti_qual.inventory import document
from tutti_qual.inventory.loader import InventoryError, load_inventory, load_waivers
from tutti_qual.inventory.model import Gpu, Host, Limit, Module, Target, Vm, VmDrive, Waiver
from tutti_qual.inventory.normalise import normalise

SAMPLES = Path(inventory.__file__).parent
EXAMPLE = (SAMPLES / "example.yaml").read_text()


def host(*lines):
    """A file whose one host, `a`, has these lines from line 4 on."""
    return "version: 1\nhosts:\n  a:\n" + "".join(f"    {line}\n" for line in lines)


def target(entry):
    return host("targets:", f"  - {{{entry}}}")


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("0000:08:00.0", "0000:08:00.0"),
        ("'0000:08:00.0'", "0000:08:00.0"),
        ("10:00.0", "0000:10:00.0"),
        ("E3:1F.7", "0000:e3:1f.7"),
        ("10000:01:00.0", "10000:01:00.0"),
        ("00000000:3B:00.0", "0000:3b:00.0"),
    ],
)
def test_an_address_means_what_it_says(load, written, meant):
    assert str(load(target(f"bdf: {written}")).hosts["a"].targets[0].bdf) == meant


@pytest.mark.parametrize("serial", ["0123456", "1e5", "0x144d", "2026-01-02", "no", "'S64H   '"])
def test_a_serial_stays_text_without_its_padding(load, serial):
    (drive,) = load(target(f"bdf: 8:0.0, serial: {serial}")).hosts["a"].targets
    assert drive.serial == serial.strip("' ")


@pytest.mark.parametrize(
    ("written", "meant"),
    [(word, True) for word in ("yes", "True", "ON", "'true'")]
    + [(word, False) for word in ("no", "False", "off", "'false'", "'no'", "0", "", "null")],
)
def test_a_boolean_means_what_it_says(load, written, meant):
    assert load(host(f"disposable: {written}")).hosts["a"].disposable is meant


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
        lambda text: text.encode("utf-16-le"),
        lambda text: text.encode("utf-16-be"),
        lambda text: text.encode("utf-32"),
        lambda text: f"---\n{text}\t\n\t# the end\n---\n",
        lambda text: text.replace(": ", ":\u00a0"),
    ],
)
def test_the_way_a_file_was_saved_changes_nothing(load, saved):
    assert load(saved(EXAMPLE)) == load(EXAMPLE)


def test_gds_dir_takes_a_list(load):
    loaded = load(host("gds_dir: [/a, /b, /a]"))
    assert loaded.hosts["a"].gds_dirs == (Path("/a"), Path("/b"))
    assert normalise(loaded)["hosts"]["a"]["gds_dir"] == ["/a", "/b"]


def test_pyyaml_without_its_c_parser_gives_the_same(load, monkeypatch):
    expected = load(EXAMPLE)
    monkeypatch.setattr(document, "_PARSER", document.yaml.BaseLoader)
    assert load(EXAMPLE) == expected


def test_own_keys_win_over_merged_ones_and_earlier_sources_over_later(load):
    hosts = load(
        "first: &first {gds_dir: /first, disposable: yes}\n"
        "x-second: &second {gds_dir: /second, ssh: lab, gpus: [1]}\n"
        "hosts:\n  a: {disposable: no, <<: [*first, *second]}\n  b: {<<: *second, ssh: null}"
    ).hosts
    assert hosts["a"] == Host("a", ssh="lab", gpus=(Gpu(1),), gds_dir=Path("/first"))
    assert hosts["b"].ssh is None


def test_empty_sections_are_empty(load):
    sections = host("targets:", "gpus: []", "limits: {}", "waivers: ~", "module:", "gds_dir:")
    assert load(sections).hosts == load(host()).hosts == {"a": Host("a")}
    assert load("version: 1\nhosts:").hosts == {}


@pytest.mark.parametrize("value", ["", "{}", "null", "yes"])
def test_an_empty_vm_is_the_built_in_one(load, value):
    assert load(host(f"vm: {value}")).hosts["a"].vm == Vm()


def test_every_field_of_a_host_is_read(load):
    text = host(
        "ssh: ssh://me@lab:22",
        "disposable: yes",
        "module: {dir: /opt/m, params: {io_queue_depth: 64.0, flag: True}}",
        "gpus: [{index: 01, vendor: HIP}]",
        "gds_dir: /mnt/a b",
        "gds_accept_compat: yes",
        "targets: [{bdf: 08:00.0, serial: S, scratch: yes, limits: {p99: {max: 1e3}}}]",
        "limits: {iops: {min: 1_000}}",
        "waivers: {'safe/test_a.py::test_b[x]': known}",
    )
    assert load(text).hosts["a"] == Host(
        "a",
        ssh="ssh://me@lab:22",
        disposable=True,
        module=Module(Path("/opt/m"), {"io_queue_depth": "64", "flag": "1"}),
        gpus=(Gpu(1, "hip"),),
        gds_dir=Path("/mnt/a b"),
        gds_accept_compat=True,
        targets=(Target(Bdf(0, 8, 0, 0), "S", True, {"p99": Limit(max=1000)}),),
        limits={"iops": Limit(min=1000)},
        waivers={"safe/test_a.py::test_b[x]": "known"},
    )


@pytest.mark.parametrize(
    ("model", "place"),
    [
        (Host, "{}"),
        (Target, "{{targets: [{}]}}"),
        (Vm, "{{vm: {}}}"),
        (VmDrive, "{{vm: {{drives: [{}]}}}}"),
    ],
)
def test_the_known_keys_are_the_models_fields(refusal, model, place):
    known = refusal("hosts:\n  a: " + place.format("{zzz: 1}")).split("Known: ")[1]
    fields = {each.name for each in dataclasses.fields(model)}
    assert set(known[:-1].split(", ")) == fields - {"name", "more_gds_dirs"}


def test_a_kernel_series_keeps_its_zero(load):
    assert load(host("vm: {kernel: 5.10}")).hosts["a"].vm.kernel == "5.10"


def test_relative_paths_start_at_the_file(load, tmp_path):
    entry = load(host("vm: {kernel: boot/vmlinuz}", "module: {dir: ko}", "gds_dir: ~/g")).hosts["a"]
    assert entry.vm.kernel == str(tmp_path / "boot/vmlinuz")
    assert (entry.module.dir, entry.gds_dir) == (tmp_path / "ko", Path.home() / "g")


@pytest.mark.parametrize(
    ("content", "line", "words"),
    [
        (host("ssh: x", "ssh: y"), 5, "duplicate key 'ssh', first given on line 4"),
        (host() + "  'a':\n", 4, "duplicate key 'a'"),
        (host("targets:", "- 08:00.0", "- bdf: 0000:08:00.0"), 6, "duplicate target 0000:08:00.0"),
        (
            host("targets:", "- {bdf: 8:0.0, serial: S}", "- {bdf: 9:0.0, serial: S, scratch: y}"),
            6,
            "duplicate serial",
        ),
        (host("gpus:", "- 0", "- {index: 0}"), 6, "duplicate GPU 0"),
        (target("bdf: 8:0.0, scrach: yes"), 5, "Did you mean 'scratch'?"),
        (host("GDS-dir: /x"), 4, "Did you mean 'gds_dir'?"),
        ("host: &typo {a: }", 1, "Did you mean 'hosts'?"),
        ("hosts:\n\ta:", 2, "tab"),
        (host("\u00a0ssh: x"), 4, "U+00A0"),
        ("future: x\nversion: 2", 2, "version 2 is newer"),
        ("version: 0", 1, "no version 0"),
        ("# nothing", 1, "empty"),
        ("- a", 1, "`key: value`"),
        ("```yaml\nhosts:\n```", 1, "Markdown"),
        (host() + "---\nhosts:", 5, "second document"),
        (host("gpus: [0", "ssh: x"), 5, "from line 4"),
        (host("ssh: !!python/name:os.system x"), 4, "tag"),
        (host("ssh: *nowhere"), 4, "&nowhere"),
        ("a: &a [*a]", 1, "complete &a"),
        (host("<<: text"), 4, "alias of a mapping"),
        (host("[a]: b"), 4, "plain text"),
        (b"hosts:\n# caf\xe9\n", 2, "UTF-8"),
        (host("ssh: a\0b"), 4, "U+0000"),
        (target("bdf: nvme0n1"), 5, "not a PCI address"),
        (target("serial: S"), 5, "needs a bdf"),
        (target("bdf: 8:0.0, scratch: yes"), 5, "needs its serial"),
        (target("bdf: 8:0.0, serial: \u201cS\u201d"), 5, "curly quotes"),
        (target("bdf: 8:0.0, serial: S, scratch: maybe"), 5, "true or false"),
        (host("targets: {bdf: 8:0.0}"), 4, "takes a list"),
        (host("ssh:"), 4, "ssh has no value"),
        (host("ssh: x", "vm:"), 5, "both ssh and vm"),
        (host("vm:", "targets: [8:0.0]"), 5, "is a VM"),
        (host("ssh: x", "gds_dir: here"), 5, "absolute path"),
        (host("gpus: [{vendor: cdua}]"), 4, "Did you mean 'cuda'?"),
        (host("gpus: [-1]"), 4, "whole number"),
        (host("vm: {drives: [{block_size: 520}]}"), 4, "power of two"),
        (host("vm: {drives: [{protection: 1, metadata: 4}]}"), 4, "Set metadata to 8"),
        (host("vm: {drives: [{extended: true}]}"), 4, "Set metadata."),
        (host("vm: {drives: [{throttle_swing_seconds: 2}]}"), 4, "throttle_iops. Give that"),
        (host("vm: {drives: [{nsid: 256, namespaces: 2}]}"), 4, "Lower nsid"),
        (host("module: {params: {a: 1 b=2}}"), 4, "one value"),
        (host("module: {params: {a=1}}"), 4, "no parameter name"),
        (host("limits: {iops: {min: nan}}"), 4, "must be a number"),
        (host("limits: {iops: {}}"), 4, "needs a min or a max"),
        (host("limits: {iops: {min: 2, max: 1}}"), 4, "min above its max"),
        (host("waivers: {some_test: }"), 4, "reason"),
    ],
)
def test_a_mistake_is_named_with_its_line(refusal, content, line, words):
    message = refusal(content)
    assert message.startswith(f"{line}: ")
    assert words in message


@pytest.mark.parametrize("name", ["../x", "a/b", ".", "", "-a", "all", "verdict.json", "a\nb"])
def test_a_host_name_must_be_safe_as_a_folder(refusal, name):
    assert f"{name!r} cannot be a host name" in refusal(f"hosts:\n  {json.dumps(name)}:")


@pytest.mark.parametrize("value", ["-oProxyCommand=x", "me@-x", "../x", "a b", "a;b", "a:22"])
def test_an_ssh_destination_cannot_carry_options(refusal, value):
    assert f"{value!r} is not an ssh destination" in refusal(host(f"ssh: '{value}'"))


def test_a_file_past_8_mib_is_refused(load, refusal):
    padded = host().ljust(8 << 20, "#")
    assert list(load(padded).hosts) == ["a"]
    assert "8 MiB" in refusal(padded + "#")


def test_nesting_past_32_is_refused(load, refusal):
    assert load("x-a: " + "[" * 31 + "]" * 31).hosts == {}
    assert "depth" in refusal("x-a: " + "[" * 32 + "]" * 32)
    assert "depth" in refusal("[" * (1 << 20))
    chain = "".join(f"x-{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(40))
    assert "depth" in refusal("x-0: &a0 []\n" + chain)


@pytest.mark.parametrize("step", ["[{}]", "{{<<: [{}]}}"])
def test_an_alias_bomb_is_refused(refusal, step):
    steps = (f"x-{n + 1}: &a{n + 1} " + step.format(f"*a{n}, " * 9) for n in range(12))
    assert "aliases expand" in refusal("x-0: &a0 {k: v}\n" + "\n".join(steps))


def test_long_text_counts_towards_the_alias_bound(refusal):
    assert "aliases expand" in refusal(f"x-a: &a {'x' * (1 << 20)}\nx-b: [{'*a, ' * 100}]")


@pytest.mark.parametrize("text", ["a.py::b: why", "waivers:\n  a.py::b: why"])
def test_a_waiver_file_may_have_the_section_name(tmp_path, text):
    (tmp_path / "w").write_text(text)
    assert load_waivers(tmp_path / "w") == {"a.py::b": "why"}


@pytest.mark.parametrize("day", ["2027-06-30", "'2027/6/30'", "2027-06-30 00:00:00"])
def test_a_narrow_waiver_has_its_terms(tmp_path, day):
    (tmp_path / "w").write_text(f"a: {{reason: why, match: EIO, serial: 0012, until: {day}}}")
    assert load_waivers(tmp_path / "w") == {"a": Waiver("why", "EIO", "0012", date(2027, 6, 30))}


@pytest.mark.parametrize(
    ("terms", "words"),
    [
        ("match: EIO", "needs a reason"),
        ("reason: a, untill: 2027-06-30", "Did you mean 'until'"),
        ("reason: a, until: 01/02/2027", "a date like 2027-06-30"),
        ("reason: a, until: 2027-02-30", "a date like 2027-06-30"),
        ("reason: a, serial: ", "serial has no value"),
    ],
)
def test_a_waiver_is_never_widened_by_a_mistake(refusal, terms, words):
    assert words in refusal(host(f"waivers: {{some_test: {{{terms}}}}}"))


def test_a_waiver_needs_its_reason(tmp_path):
    (tmp_path / "w").write_text("a: why\nb:")
    with pytest.raises(InventoryError, match=r"/w:2: the reason for waiving 'b'"):
        load_waivers(tmp_path / "w")


def test_the_profiles_cover_the_odd_hardware():
    machines = [entry.vm for entry in load_inventory(SAMPLES / "profiles.yaml").hosts.values()]
    drives = [drive for vm in machines for drive in vm.drives]
    for field in ("queues", "vectors", "mdts"):
        assert min(getattr(drive, field) for drive in drives) < getattr(VmDrive(), field) / 2
    assert any(drive.namespaces == 2 for drive in drives)
    assert any(vm.iommu and len(vm.drives) == 2 for vm in machines)


def test_the_command_prints_the_files_own_shape(capsys):
    assert main(["inventory", str(SAMPLES / "example.yaml"), "--json"]) == 0
    entry = json.loads(capsys.readouterr().out)["hosts"]["rack1-h100"]
    assert entry["module"]["params"] == {"io_queue_depth": 64}
    assert entry["targets"][0]["bdf"] == "0000:08:00.0"


def test_the_command_says_which_drives_may_be_overwritten(capsys):
    assert main(["inventory", str(SAMPLES / "example.yaml")]) == 0
    marked = [line.split()[0] for line in capsys.readouterr().out.splitlines() if "SCRATCH" in line]
    assert marked == ["0000:08:00.0", "0000:e3:00.0"]


def test_the_command_notes_a_limit_that_nothing_measures(tmp_path, capsys):
    limits = "limits: {cpu.read.peak_bandwidth: {min: 1}, cpu.read.peak_bandwith: {min: 1}}"
    (tmp_path / "lab.yaml").write_text(host(limits))
    assert main(["inventory", str(tmp_path / "lab.yaml")]) == 0
    (note,) = [line for line in capsys.readouterr().out.splitlines() if line.startswith("note")]
    assert "no built-in test measures cpu.read.peak_bandwith" in note


def test_the_command_names_a_file_that_it_cannot_read(tmp_path, capsys):
    assert main(["inventory", str(tmp_path)]) == 2
    assert f"{tmp_path}: cannot read it" in capsys.readouterr().err
