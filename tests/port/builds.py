"""Real CMake builds of the small checkout, with ctest cases of each kind."""

import subprocess
from pathlib import Path

from tests.port.tree import KERNEL, Tree
from tutti_qual.portcheck.checkout import DEVICE_CODE

PROJECT = f"""\
cmake_minimum_required(VERSION 3.21)
project(small NONE)
if(BROKEN)
  message(FATAL_ERROR "no SDK")
endif()
foreach(source {" ".join(DEVICE_CODE).replace("tutti/", "${LAYOUT}/")})
  get_filename_component(name ${{source}} NAME)
  add_custom_command(OUTPUT ${{name}}.o VERBATIM
    COMMAND cc -x c ${{FLAGS}} -c ${{CMAKE_SOURCE_DIR}}/${{source}} -o ${{name}}.o)
  add_custom_target(make_${{name}} ALL DEPENDS ${{name}}.o)
endforeach()
enable_testing()
function(case name labels script)
  add_test(NAME ${{name}} COMMAND sh -c "touch ${{name}}.ran && ${{script}}")
  set_tests_properties(${{name}} PROPERTIES LABELS "${{labels}}" SKIP_RETURN_CODE 77 ${{ARGN}})
endfunction()
case(unit.c++ host "sh ./unit.sh")
case(mount_manager "host;mount_manager" "test ${{TUTTI_ACCELERATOR}} != HOST")
case(format "slow;hardware" true FIXTURES_SETUP disk)
case(needs_disk other true FIXTURES_REQUIRED disk)
case(layerwise_kv_overlap hardware "sh ./workload.sh")
"""


def make_build(tree: Tree, profile: str, *options: str, compiled: bool = True) -> Path:
    """`unit.sh` and `workload.sh` in the folder decide how those two cases end."""
    tree.write("CMakeLists.txt", PROJECT.replace("${LAYOUT}", tree.layout))
    for path in DEVICE_CODE:
        if not tree.file(path).exists() or tree.file(path).read_text() == KERNEL:
            tree.write(path, "int kernel;\n")
    folder = tree.root / "build" / (profile if tree.layout == "tutti" else "")
    command = ["cmake", "-S", tree.root, "-B", folder, f"-DTUTTI_ACCELERATOR={profile.upper()}"]
    if not subprocess.run([*map(str, command), *options], timeout=120).returncode and compiled:
        subprocess.run(["cmake", "--build", str(folder)], timeout=120, check=False)
    for script in ("unit.sh", "workload.sh"):
        (folder / script).write_text("true")
    return folder


def ran(folder: Path) -> set[str]:
    return {file.stem for file in folder.glob("*.ran")}
