#include "device.cuh"

extern "C" TUTTI_DEVICE uint32_t triple(uint32_t value) { return 3 * value; }

// Also serves as a kernel that has never been launched, and as a module with no ABI global.
extern "C" TUTTI_GLOBAL void newcomer() {}
