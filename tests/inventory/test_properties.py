import json
from datetime import date
from pathlib import Path

import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.inventory.test_loader import EXAMPLE
from tutti_native.pci import AddressError, Bdf
from tutti_qual.inventory.loader import InventoryError
from tutti_qual.inventory.model import (
    Gpu,
    Host,
    Inventory,
    Limit,
    Module,
    Target,
    Vm,
    VmDrive,
    Waiver,
)
from tutti_qual.inventory.normalise import normalise
from tutti_qual.inventory.schema import is_host_name

# Each example overwrites the one file, and none is timed, since the machine may be busy.
repeatable = settings(
    deadline=None, database=None, derandomize=True, suppress_health_check=list(HealthCheck)
)

addresses = st.builds(
    Bdf,
    st.sampled_from([0, 1, 0x10000]) | st.integers(0, 0xFFFFF),
    st.integers(0, 255),
    st.integers(0, 31),
    st.integers(0, 7),
)
words = st.text("0123456789abxeE._-", min_size=1, max_size=20) | st.sampled_from(["no", "null"])
limits = st.dictionaries(words, st.builds(Limit, st.floats(0, 10), st.floats(10, 1e20)), max_size=2)
targets = st.builds(Target, addresses, words, st.booleans(), limits)
drives = st.builds(VmDrive, queues=st.integers(1, 64), multipath=st.booleans(), limits=limits)
NARROW = Waiver("why", "EIO: 5", "0012", date(2027, 6, 30))
common = {
    "name": words.filter(is_host_name),
    "disposable": st.booleans(),
    "module": st.builds(Module, st.just(Path("/a b")), st.dictionaries(st.just("p"), words)),
    "gpus": st.lists(st.builds(Gpu, st.integers(0, 7)), unique=True, max_size=2).map(tuple),
    "waivers": st.dictionaries(
        words, st.sampled_from(["known: see #4", "défaut", "a\nb", NARROW, (NARROW, Waiver("b"))])
    ),
}
hosts = st.builds(
    Host,
    ssh=st.sampled_from([None, "me@lab", "10.0.0.1"]),
    targets=st.lists(targets, max_size=3, unique_by=(lambda t: t.bdf, lambda t: t.serial)).map(
        tuple
    ),
    **common,
) | st.builds(
    Host,
    vm=st.builds(Vm, st.just("5.10"), drives=st.lists(drives, max_size=2).map(tuple)),
    **common,
)
inventories = st.lists(hosts, max_size=3).map(lambda all: Inventory({h.name: h for h in all}))


@repeatable
@given(addresses, st.sampled_from([0, 4, 5, 8]), st.booleans(), st.sampled_from(["", "'", '"']))
def test_every_spelling_of_an_address_is_that_address(load, bdf, digits, upper, quote):
    domain = f"{bdf.domain:0{digits}x}:" if digits or bdf.domain else ""
    text = f"{domain}{bdf.bus:02x}:{bdf.slot:02x}.{bdf.function}"
    text = text.upper() if upper else text
    assert Bdf.parse(text) == Bdf.parse(str(bdf)) == bdf
    entry = load(f"hosts: {{a: {{targets: [{{bdf: {quote}{text}{quote}}}]}}}}").hosts["a"]
    assert entry.targets == (Target(bdf),)


@repeatable
@given(st.text() | st.from_regex(r"([0-9a-g]{0,9}:){1,3}[0-9a-f]{1,3}\.\d", fullmatch=True))
def test_any_text_is_refused_or_is_an_address_in_range(text):
    try:
        bdf = Bdf.parse(text)
    except AddressError as error:
        assert repr(text) in str(error)
    else:
        assert bdf.bus < 256 and bdf.slot < 32 and bdf.function < 8
        assert Bdf.parse(str(bdf)) == bdf


@repeatable
@given(
    inventories, st.sampled_from([json.dumps, yaml.safe_dump]), st.sampled_from(["utf-8", "utf-16"])
)
def test_a_normalised_inventory_loads_as_itself(load, inventory, dump, encoding):
    assert load(dump(normalise(inventory)).encode(encoding)) == inventory


pieces = st.sampled_from([*"\t\n []{}:,-&*!|>#'\"?%", "<<: ", "*lab", "\n---\n"]) | st.text(
    max_size=3
)
damaged = st.builds(
    lambda at, cut, piece: (EXAMPLE[:at] + piece + EXAMPLE[at + cut :]).encode(),
    st.integers(0, len(EXAMPLE)),
    st.integers(0, 12),
    pieces,
)


@settings(repeatable, max_examples=500)
@given(damaged | st.binary(max_size=40))
def test_any_file_loads_or_is_refused_with_a_line(load, tmp_path, content):
    try:
        inventory = load(content)
    except InventoryError as error:
        assert str(error).removeprefix(f"{tmp_path / 'lab.yaml'}:").partition(":")[0].isdigit()
    else:
        assert load(json.dumps(normalise(inventory), ensure_ascii=False)) == inventory
