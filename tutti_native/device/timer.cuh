// TUTTI_GLOBALTIMER_NS(): nanoseconds, on one time base for the whole GPU.
// Older Tutti checkouts lack it, so it stays undefined where no source of it is known.
#pragma once

#if defined(TUTTI_USE_HOST)
#define TUTTI_GLOBALTIMER_NS() static_cast<unsigned long long>(tutti_host::nanoseconds())

#elif defined(TUTTI_USE_CUDA)
__device__ __forceinline__ unsigned long long tutti_global_timer() {
    unsigned long long ns;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(ns));
    return ns;
}
#define TUTTI_GLOBALTIMER_NS() tutti_global_timer()

// AMD's wall clock runs at 25 MHz on the MI100 and MI200, and at 100 MHz from the MI300.
#elif defined(__gfx908__) || defined(__gfx90a__)
#define TUTTI_GLOBALTIMER_NS() (40ull * wall_clock64())
#elif defined(__gfx940__) || defined(__gfx941__) || defined(__gfx942__) || defined(__gfx950__)
#define TUTTI_GLOBALTIMER_NS() (10ull * wall_clock64())
#endif
