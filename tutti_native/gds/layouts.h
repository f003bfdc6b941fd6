/*
 * The structures of cuFile and hipFile, under neutral names. cffi reads this file too, so it
 * holds nothing but declarations.
 */
struct gds_error {
	int code;
	int driver_code;
};

struct gds_descriptor {
	int type;
	union {
		int fd;
		void *pointer;
	} handle;
	void *operations;
};

struct gds_request {
	int mode;
	void *base;
	int64_t file_offset;
	int64_t buffer_offset;
	size_t size;
	void *file;
	int opcode;
	uintptr_t cookie;
};

struct gds_event {
	uintptr_t cookie;
	int status;
	int64_t result; /* declared unsigned by the vendors, who store negative codes in it */
};

struct gds_timeout {
	long seconds;
	long nanoseconds;
};

struct gds_cufile_properties {
	uint32_t major, minor;
	uint64_t poll_threshold, max_direct_io;
	uint32_t status, control, features;
	uint32_t device_cache, buffer_cache, pinned_limit;
	uint32_t batch_size, batch_timeout;
};

struct gds_hipfile_properties {
	uint32_t major, minor;
	uint64_t poll_threshold, max_direct_io;
	uint32_t status, control, features;
	uint64_t device_cache, buffer_cache, pinned_limit;
	uint32_t batch_size, batch_timeout;
};

struct gds_traffic {
	uint64_t bytes, rates[3];
	uint64_t total, p2p, nvfs, posix, unaligned, routed;
};

struct gds_gpu_statistics {
	char uuid[16];
	struct gds_traffic reads;
	uint64_t special_regions[2], read_errors;
	struct gds_traffic writes;
	uint64_t write_errors, mappings[5];
};

/* The entries of batches, for the whole process. Each count is followed by that of failures. */
struct gds_batches {
	uint64_t queued[2], posix[2], processed[4], nvfs[2], p2p[2], by_interface[6], total[2];
};

/* Level 3, which begins with levels 1 and 2. */
struct gds_statistics {
	uint64_t reads_ok, reads_failed, writes_ok, writes_failed, registrations[8];
	uint64_t bytes_read, bytes_written, rates[18];
	struct gds_batches batches;
	uint64_t rest_of_level_2[76];
	uint32_t gpu_count;
	struct gds_gpu_statistics gpus[16];
};

/* From cuFile 1.19, whose level 1 also counts the vector calls. */
struct gds_vector_statistics {
	uint64_t reads_ok, reads_failed, writes_ok, writes_failed, registrations[8];
	uint64_t bytes_read, bytes_written, rates[18];
	struct gds_batches batches;
	uint64_t rest_of_level_2[90];
	uint32_t gpu_count;
	struct gds_gpu_statistics gpus[16];
};
