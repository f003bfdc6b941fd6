/* What the loop and its kernel know of each other. cffi reads this file too. */
#define TL_SLOTS 128 /* in a bank, and so in a batch */

/* A block of the file, as written for the `version`th time. Version 0 stands for no data. */
struct tl_stamp {
    uint32_t block, version;
};

/* One wrong sector. */
struct tl_damage {
    uint64_t words[64];
    uint64_t offset, write;
    uint32_t found;
};

struct tl_turn {
    uint64_t *data;
    uint32_t *claim; /* in device memory: whoever sets it fills in `damage` */
    struct tl_damage *damage;
    uint64_t origin, size;
    uint64_t write; /* plus a version, this is the pattern's write number */
    uint32_t slots, threads;
    struct tl_stamp checks[TL_SLOTS], fills[TL_SLOTS];
};
