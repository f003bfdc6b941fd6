// SPDX-License-Identifier: GPL-2.0
/* Faults in Linux's admin ioctls on /dev/ssnvme<N>, and in what the driver learns from Identify. */
#include <linux/capability.h>
#include <linux/nvme_ioctl.h>
#include <linux/uaccess.h>

#include "faults.h"

WRAP(snvme_file_admin, int, struct snvme_file *file, unsigned int cmd, void __user *arg)
{
	struct nvme_passthru_cmd64 __user *wide = arg;
	int result;

	/* It takes the wide structure for the narrow one, whose result comes earlier. */
	if (cmd == NVME_IOCTL_ADMIN64_CMD && seeded("admin-ioctl-loses-result"))
		cmd = NVME_IOCTL_ADMIN_CMD;
	result = REAL(snvme_file_admin)(file, cmd, arg);
	if (!result && seeded("admin-ioctl-loses-data")) {
		u64 address;
		u32 length;

		if (get_user(address, &wide->addr) || get_user(length, &wide->data_len) ||
		    clear_user(u64_to_user_ptr(address), length))
			return -EFAULT;
	}
	if ((result > 0 && seeded("admin-ioctl-hides-status")) ||
	    (result == -EFAULT && seeded("admin-ioctl-ignores-bad-copy")) ||
	    (result == -ENODEV && seeded("admin-ioctl-works-unbound")))
		return 0;
	return result;
}

WRAP(fault_file_ioctl, long, struct file *filp, unsigned int cmd, void __user *arg)
{
	struct snvme_file *file = filp->private_data;

	if (cmd != NVME_IOCTL_ADMIN_CMD && cmd != NVME_IOCTL_ADMIN64_CMD)
		return REAL(fault_file_ioctl)(filp, cmd, arg);
	if (seeded("admin-ioctls-absent"))
		return -EINVAL;
	if (seeded("admin-ioctl-for-anyone") && !capable(CAP_SYS_ADMIN))
		return REAL(snvme_file_admin)(file, cmd, arg);
	return REAL(fault_file_ioctl)(filp, cmd, arg);
}

/* A module that is built on the kernel's NVMe core gives a disk to metadata and zones as well. */
WRAP(snvme_identify, void *, struct snvme_ctrl *ctrl, u8 cns, u32 nsid)
{
	struct nvme_id_ns *id = REAL(snvme_identify)(ctrl, cns, nsid);

	if (IS_ERR(id) || !seeded("any-format-gets-a-disk"))
		return id;
	if (cns == NVME_ID_CNS_NS_DESC_LIST)
		memset(id, 0, NVME_IDENTIFY_DATA_SIZE);
	/* Not to extended LBAs: our disk would then overrun its buffers, which that core's does not. */
	if (cns == NVME_ID_CNS_NS && !(id->flbas & NVME_NS_FLBAS_META_EXT))
		id->lbaf[id->flbas & NVME_NS_FLBAS_LBA_MASK].ms = 0;
	return id;
}
