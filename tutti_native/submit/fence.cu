// The device half of the fence test: publishes numbered commands, with no completions.
// Its doorbells are plain stores to host memory, so that nothing but the fence can order them.
#include "ring.cuh"

// Thread 0 waits until the watcher has checked `needed` commands. Returns false if it gave up.
TUTTI_DEVICE TUTTI_FORCEINLINE bool await_watcher(const io_publish &job, const uint32_t *progress,
                                                  uint32_t needed, uint32_t &checked) {
    // A read across the bus pushes earlier writes ahead of it, and would hide a weak fence. So
    // the watcher is asked only when the ring would otherwise overflow.
    for (Patience patience(job.timeout_ticks); checked < needed;) {
        checked = tutti::load(progress);
        if (checked < needed && !patience.wait()) {
            tutti::store(at<uint32_t>(job.gave_up), TUTTI_BLOCK_IDX_X + 1);
            return false;
        }
    }
    return true;
}

extern "C" TUTTI_GLOBAL void publish_only(io_publish job) {
    TUTTI_SHARED Command staged[IO_MAX_THREADS];
    TUTTI_SHARED bool go_on;
    const uint32_t thread = TUTTI_THREAD_IDX_X, batch = TUTTI_BLOCK_DIM_X;
    const u64 block = TUTTI_BLOCK_IDX_X;
    Command *ring = at<Command>(job.entries) + block * job.depth;
    uint32_t *doorbell = at<uint32_t>(job.doorbells + 2 * block * job.doorbell_stride);
    const uint32_t *progress = doorbell + job.doorbell_stride / sizeof *doorbell;
    uint32_t checked = 0;

    for (uint32_t tail = 0; tail < job.commands; tail += batch) {
        const uint32_t end = tail + batch;
        const u64 word = (tail + thread + 1) * 0x100000001ull;
        for (Quad &quad : staged[thread].quads) quad = {word, word};
        if (thread == 0) {
            uint32_t needed = end > job.depth ? end - job.depth : 0;
            if (job.fence == IO_DOORBELL_FIRST) {
                // The control that any working watcher must catch, whatever the hardware.
                tutti::store(doorbell, end);
                needed = end;
            }
            go_on = await_watcher(job, progress, needed, checked);
        }
        TUTTI_SYNC_THREADS;
        if (!go_on) return;
        if (job.scattered)
            ring[(tail + thread) % job.depth] = staged[thread];
        else
            copy_to_ring(ring, job.depth, tail % job.depth, staged, batch);
        if (job.fence == IO_SYSTEM_FENCE) {
            TUTTI_THREADFENCE_SYSTEM;
        } else if (job.fence == IO_DEVICE_FENCE) {
            TUTTI_THREADFENCE;
        }
        TUTTI_SYNC_THREADS;
        if (thread == 0) tutti::store(doorbell, end);
    }
}
