// One access to a drive's register, for the first contact between a GPU and a drive.
#include "registers.cuh"

extern "C" TUTTI_GLOBAL void read_one(const uint32_t *address, uint32_t *value) {
    tutti::store(value, tutti::read_register(address));
}

extern "C" TUTTI_GLOBAL void write_one(uint32_t *address, uint32_t value) {
    tutti::write_register(address, value);
}
