// Controls: primitives with too narrow a scope, or no force. A GPU may run them like sound ones.
#undef TUTTI_FORCEINLINE
#undef TUTTI_ATOMIC_ADD
#undef TUTTI_ATOMIC_CAS
#undef TUTTI_THREADFENCE

#define TUTTI_FORCEINLINE inline
#if defined(TUTTI_USE_HOST)
#define TUTTI_THREADFENCE __atomic_signal_fence(__ATOMIC_SEQ_CST)
#define TUTTI_ATOMIC_ADD(pointer, value) __atomic_fetch_add(pointer, value, __ATOMIC_RELAXED)
#define TUTTI_ATOMIC_CAS(pointer, old, value) __sync_val_compare_and_swap(pointer, old, value)
#elif defined(TUTTI_USE_HIP)
#define TUTTI_THREADFENCE __threadfence_block()
#define TUTTI_ATOMIC_ADD(pointer, value) \
    __hip_atomic_fetch_add(pointer, value, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_WORKGROUP)
#define TUTTI_ATOMIC_CAS(pointer, old, value) swap_in_block(pointer, old, value)
TUTTI_DEVICE inline uint32_t swap_in_block(uint32_t *pointer, uint32_t old, uint32_t value) {
    __hip_atomic_compare_exchange_strong(pointer, &old, value, __ATOMIC_RELAXED, __ATOMIC_RELAXED,
                                         __HIP_MEMORY_SCOPE_WORKGROUP);
    return old;
}
#else
#define TUTTI_THREADFENCE __threadfence_block()
#define TUTTI_ATOMIC_ADD(pointer, value) atomicAdd_block(pointer, value)
#define TUTTI_ATOMIC_CAS(pointer, old, value) atomicCAS_block(pointer, old, value)
#endif
