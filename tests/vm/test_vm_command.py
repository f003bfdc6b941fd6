"""`tutti-qual vm`."""

import subprocess
import sys

from tests.runs import write

SCRIPT = """
    id -u
    cat /sys/bus/pci/devices/$TGT/class /sys/module/snvme/parameters/io_queue_depth
    cat "$1"
    cat >"$TMPDIR/input" && cat "$TMPDIR/input"
    echo changed >"$1"
    ls /sys/class/net
    echo to stderr >/dev/stderr
    sleep 1000 &
    exit 7
"""


def vm(*words, **how):
    argv = [sys.executable, "-m", "tutti_qual", "vm", *words]
    return subprocess.run(argv, capture_output=True, text=True, timeout=1500, **how)


def test_a_command_runs_as_root_and_cannot_change_the_host(tmp_path):
    awkward = write(tmp_path, "a,b 'c' $(d)", "from the host\n")
    script = write(tmp_path, "script", SCRIPT)
    done = vm("--module-param", "io_queue_depth=64", "--", "sh", script, awkward, input="typed\n")
    assert done.stdout.splitlines() == ["0", "0x010802", "64", "from the host", "typed", "lo"]
    assert (done.returncode, done.stderr) == (7, "to stderr\n")
    assert awkward.read_text() == "from the host\n"


def test_a_module_that_will_not_load_is_one_message(tmp_path):
    write(tmp_path, "snvme.ko", "not a module")
    done = vm("--module-dir", tmp_path, "--", "echo", "ran", input="")
    assert (done.returncode, done.stdout) == (2, "")
    assert "snvme.ko" in done.stderr
    assert "Traceback" not in done.stderr


def test_a_file_that_is_no_kernel_is_refused_before_boot(tmp_path):
    done = vm("--vm-kernel", write(tmp_path, "vmlinuz", "text"), "--", "true")
    assert done.returncode == 2
    assert "is not an x86 kernel image" in done.stderr
