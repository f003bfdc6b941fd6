/* The snvme ioctl arguments as user space sees them. cffi parses this file, so it has no
 * preprocessor lines. It is deliberately not the kernel module's header: the contract suite
 * holds the two against each other. */

struct pci_device_addr {
    int32_t domain, bus, slot, func;
};

struct nvm_ioctl_map {
    uint64_t vaddr_start;
    uint64_t n_pages;
    uint64_t ioaddrs;
    int32_t ioq_idx;
    int32_t is_cq;
    uint32_t group_id;
    uint8_t map_kind;
    uint8_t reserved0[3];
};

struct nvm_ioctl_dev {
    uint32_t nr_user_q;
    uint32_t start_cq_idx;
    uint8_t dstrd;
    uint64_t max_data_size;
    uint64_t block_size;
    char disk_name[32];
    uint16_t q_depth;
    uint16_t reserved0;
    uint32_t bar0_size;
    uint32_t max_user_qid;
    uint32_t max_queues_per_group;
    uint32_t sgl_supported;
    uint32_t abi_version;
    uint32_t capabilities;
    uint32_t reserved1[3];
};

struct nvm_ioctl_queue_group {
    uint32_t group_id;
    uint32_t flags;
    uint32_t max_queues;
    uint32_t reserved[5];
};

struct nvm_user_queue_pair_in {
    uint64_t sq_vaddr;
    uint64_t cq_vaddr;
};

struct nvm_user_queue_pair_out {
    uint32_t sq_doorbell_offset;
    uint32_t cq_doorbell_offset;
    uint32_t qid;
    uint32_t reserved;
};

struct nvm_ioctl_add_user_queue {
    uint32_t group_id;
    uint32_t nr_pairs;
    uint32_t flags;
    uint32_t reserved[5];
    struct nvm_user_queue_pair_in pairs[32];
    struct nvm_user_queue_pair_out out_pairs[32];
};

struct nvm_ioctl_add_user_queue_v1 {
    uint32_t group_id;
    uint32_t nr_pairs;
    uint32_t flags;
    uint32_t reserved[5];
    struct nvm_user_queue_pair_in pairs[16];
    struct nvm_user_queue_pair_out out_pairs[16];
};

struct nvm_ioctl_raw_admin {
    uint8_t sqe[64];
    uint32_t result_dw0;
    uint32_t result_dw1;
    uint16_t nvme_status;
    uint16_t reserved0;
    uint32_t reserved1[4];
};

struct nvm_queue_group {
    uint32_t owner_id;
    uint32_t count;
    int32_t numa_node;
    uint32_t reserved;
};

struct nvm_ioctl_setup {
    uint32_t ioq_num;
    uint32_t flags;
    uint32_t cap_kernel_ioq;
    uint32_t nr_write;
    uint32_t nr_poll;
    uint32_t nr_groups;
    uint32_t reserved[2];
    struct nvm_queue_group groups[8];
};
