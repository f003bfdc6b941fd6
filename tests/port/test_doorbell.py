"""A system fence lies between the command and the doorbell on every path. Each line is a case."""

import pytest

from tests.port.tree import Tree
from tutti_qual.portcheck.checkout import QUEUE

HELPERS = """\
#include <cuda/atomic>
#define FENCE __threadfence_system();
#define COMMAND ((command *)sq->vaddr)[n] = *cmd;
#define RING *sq->db = n;
struct pair { queue sq, cq; };
inline __device__ void fill(command *to, const command *from) { *to = *from; }
inline __device__ void publish(bool system) { if (system) FENCE else __threadfence(); }
inline __device__ void sound_bell(queue *q, unsigned n) { *q->db = n; }
"""
WRONG = [
    "COMMAND RING",
    "COMMAND __threadfence(); RING",
    "COMMAND RING FENCE",
    "FENCE COMMAND RING",
    "COMMAND if (n & 1) FENCE RING",
    "COMMAND publish(false); RING",
    "COMMAND publish(n); RING",
    "COMMAND for (int i = 0; i < n; i++) FENCE RING",
    "FENCE while (n--) { RING COMMAND }",
    "COMMAND switch (n) { case 1: FENCE break; case 2: break; default: FENCE } RING",
    "FENCE fill((command *)sq->vaddr + n, cmd); RING",
    "auto *slot = (unsigned *)sq->vaddr; FENCE memcpy(slot, cmd, 64); RING",
    "command &slot = ((command *)sq->vaddr)[n]; FENCE if (n) slot.word[0] |= 1; RING",
    "COMMAND auto &bell = *sq->db; bell = n;",
    "COMMAND atomicExch((unsigned *)sq->db, n);",
    "COMMAND auto go = [&] { RING }; go();",
    "COMMAND atomic_thread_fence(cuda::memory_order_seq_cst, cuda::thread_scope_device); RING",
    "COMMAND *both->sq.db = n;",
]
RIGHT = [
    "COMMAND TUTTI_THREADFENCE_SYSTEM; sq->db[0] = n;",
    "COMMAND publish(true); RING",
    "COMMAND if (n) { FENCE } else { publish(1); } RING",
    "COMMAND FENCE sq->marks[n] = ((command *)sq->vaddr)->word[0]; RING",
    "FENCE if (n) { COMMAND FENCE } RING",
    "command copy = ((command *)sq->vaddr)[0]; FENCE copy.word[0] = 1; RING",
    "COMMAND do { FENCE } while (0); sound_bell(sq, n); sound_bell(&both->cq, n);",
    "COMMAND sound_bell(&both->cq, n);",
    'COMMAND printf("%p %u", sq->db, *sq->db); FENCE RING',
    "COMMAND cuda::atomic_thread_fence(cuda::memory_order_release); RING",
    "COMMAND __atomic_store_n(sq->db, n, __ATOMIC_RELEASE);",
    "COMMAND cuda::atomic_ref<unsigned>(*(unsigned *)sq->db).store(n, cuda::memory_order_release);",
    "COMMAND if (!n) return; FENCE RING",
]
OLD_SDK = "COMMAND\n#if MUSA_VERSION > 4000\nFENCE\n#endif\n*sq->db = 77;"
PTX = 'COMMAND FENCE asm volatile("st.mmio.relaxed.sys.u32 [%0], %1;" :: "l"(sq->db), "r"(n));'


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    tree = Tree.make(tmp_path_factory.mktemp("doorbell"))
    head = "inline __device__ void case%d(queue *sq, pair *both, command *cmd, unsigned n)"
    bodies = enumerate([*WRONG, *RIGHT, OLD_SDK, PTX])
    tree.add(QUEUE, HELPERS + "\n".join(f"{head % at} {{ {body} }}" for at, body in bodies))
    return tree


@pytest.fixture(scope="module")
def found(tree):
    return {x.line: x for each in tree.findings("musa", "doorbell").values() for x in each}


@pytest.mark.parametrize("body", WRONG)
def test_an_unfenced_doorbell_is_found(tree, found, body):
    assert found[tree.line(QUEUE, f"{{ {body} }}")].subject == "fence"


def test_a_fence_that_only_some_sdks_get_is_found(tree, found):
    assert "when MUSA_VERSION=3999" in found[tree.line(QUEUE, "= 77")].text


def test_another_vendors_store_is_found(tree, found):
    assert found[tree.line(QUEUE, PTX)].subject == "ptx"


def test_nothing_else_is_found(tree, found):
    wrong = [*(f"{{ {body} }}" for body in WRONG), "= 77", PTX]
    assert set(found) == {tree.line(QUEUE, text) for text in wrong}
