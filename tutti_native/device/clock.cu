#include "device.cuh"

// Lasts `ticks` of the device's clock, or gives up with *ended = 0 if that clock stands still.
extern "C" TUTTI_GLOBAL void last_for(tutti::u64 ticks, uint32_t *ended) {
    tutti::Deadline deadline(ticks);
    tutti::u64 last = TUTTI_CLOCK64;
    for (uint32_t unchanged = 0; unchanged < 4096 && !deadline.passed();) {
        TUTTI_NANOSLEEP(1000);
        tutti::u64 now = TUTTI_CLOCK64;
        unchanged = now == last ? unchanged + 1 : 0;
        last = now;
    }
    *ended = deadline.passed();
}
