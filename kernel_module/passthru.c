// SPDX-License-Identifier: GPL-2.0
/* Admin commands from user space: NVM_RAW_ADMIN_CMD, and the ioctls that NVMe tools use. */
#include <linux/capability.h>
#include <linux/dma-mapping.h>
#include <linux/nvme_ioctl.h>
#include <linux/uaccess.h>

#include "ctrl.h"

static bool owns_queue(struct snvme_file *file, u16 qid)
{
	struct snvme_userq *queue;

	list_for_each_entry(queue, &file->queues, link)
		if (queue->qid == qid)
			return true;
	return false;
}

static bool creates_queue(const struct nvme_command *cmd)
{
	return cmd->common.opcode == nvme_admin_create_sq ||
	       cmd->common.opcode == nvme_admin_create_cq;
}

/*
 * A file may delete its own queues. The controller node (no @file) may create and delete any but
 * the kernel's, which is how a test makes the controller disagree with the driver.
 */
static bool may_manage_queue(struct snvme_ctrl *ctrl, struct snvme_file *file,
			     const struct nvme_command *cmd)
{
	u16 qid = le16_to_cpu(cmd->delete_queue.qid);

	if (file)
		return !creates_queue(cmd) && owns_queue(file, qid);
	return qid > ctrl->budget.kernel &&
	       (!creates_queue(cmd) ||
		le16_to_cpu(cmd->create_sq.sq_flags) & NVME_QUEUE_PHYS_CONTIG);
}

/* Refuses what would leave DMA the module knows nothing of, or change a drive under its disks. */
static bool is_allowed(struct snvme_ctrl *ctrl, struct snvme_file *file,
		       const struct nvme_command *cmd)
{
	u32 dword10 = le32_to_cpu(cmd->common.cdw10);

	if (cmd->common.flags & (NVME_CMD_FUSE_FIRST | NVME_CMD_FUSE_SECOND))
		return false;
	switch (cmd->common.opcode) {
	case nvme_admin_delete_sq:
	case nvme_admin_delete_cq:
	case nvme_admin_create_sq:
	case nvme_admin_create_cq:
		return may_manage_queue(ctrl, file, cmd);
	case nvme_admin_set_features:
		return (u8)dword10 != NVME_FEAT_NUM_QUEUES && (u8)dword10 != NVME_FEAT_HOST_MEM_BUF;
	case nvme_admin_async_event:
	case nvme_admin_dbbuf:
	case nvme_admin_ns_mgmt:
	case nvme_admin_ns_attach:
	case nvme_admin_activate_fw:
	case nvme_admin_format_nvm:
	case nvme_admin_sanitize_nvm:
		return false;
	default:
		return true;
	}
}

/* Data pointers are bus addresses of the caller's maps, which the locks held here keep pinned. */
int snvme_raw_admin(struct snvme_file *file, void __user *arg)
{
	struct nvm_ioctl_raw_admin request;
	struct snvme_ctrl *ctrl;
	struct nvme_command cmd;
	u64 result = 0;
	int status;

	if (copy_from_user(&request, arg, sizeof(request)))
		return -EFAULT;
	if (request.reserved0 || memchr_inv(request.reserved1, 0, sizeof(request.reserved1)))
		return -EINVAL;
	memcpy(&cmd, request.sqe, sizeof(cmd));

	mutex_lock(&file->function->lock);
	ctrl = snvme_ctrl_live(file->function);
	if (!ctrl)
		status = -ENODEV;
	else
		status = is_allowed(ctrl, file, &cmd) ? snvme_admin(ctrl, &cmd, &result) : -EPERM;
	mutex_unlock(&file->function->lock);
	if (status < 0)
		return status;

	request.result_dw0 = lower_32_bits(result);
	request.result_dw1 = upper_32_bits(result);
	request.nvme_status = status;
	return copy_to_user(arg, &request, sizeof(request)) ? -EFAULT : 0;
}

/* Sends @cmd with a DMA copy of @data, whose PRP list follows it on a page of its own. */
static int send_with_data(struct snvme_ctrl *ctrl, struct nvme_command *cmd, void *data, u32 length,
			  u64 *result)
{
	size_t pages = DIV_ROUND_UP(length, SNVME_PAGE_SIZE), bytes = pages * SNVME_PAGE_SIZE;
	dma_addr_t bus;
	void *buffer = dma_alloc_coherent(ctrl->dma_dev, bytes + SNVME_PAGE_SIZE, &bus,
					  GFP_NOIO | __GFP_NOWARN);
	__le64 *list = buffer + bytes;
	int status;

	if (!buffer)
		return -ENOMEM;
	memcpy(buffer, data, length);
	for (size_t page = 1; page < pages; page++)
		list[page - 1] = cpu_to_le64(bus + page * SNVME_PAGE_SIZE);
	cmd->common.dptr.prp1 = cpu_to_le64(bus);
	cmd->common.dptr.prp2 = pages > 2 ? cpu_to_le64(bus + bytes) : list[0];
	status = snvme_admin(ctrl, cmd, result);
	memcpy(data, buffer, length);
	dma_free_coherent(ctrl->dma_dev, bytes + SNVME_PAGE_SIZE, buffer, bus);
	return status;
}

/* The controller keeps a ring after the command, so this memory lasts until the unbind. */
static int send_with_ring(struct snvme_ctrl *ctrl, struct nvme_command *cmd, u64 *result)
{
	size_t bytes = (le16_to_cpu(cmd->create_sq.qsize) + 1) * SNVME_SQE_SIZE;
	dma_addr_t bus;

	if (!dmam_alloc_coherent(ctrl->dma_dev, bytes, &bus, GFP_NOIO | __GFP_NOWARN))
		return -ENOMEM;
	cmd->common.dptr.prp1 = cpu_to_le64(bus);
	return snvme_admin(ctrl, cmd, result);
}

static int send(struct snvme_ctrl *ctrl, struct snvme_file *file,
		const struct nvme_passthru_cmd *request, void *data, u64 *result)
{
	struct nvme_command cmd = { .common = {
		.opcode = request->opcode,
		.nsid = cpu_to_le32(request->nsid),
		.cdw2 = { cpu_to_le32(request->cdw2), cpu_to_le32(request->cdw3) },
		.cdw10 = cpu_to_le32(request->cdw10),
		.cdw11 = cpu_to_le32(request->cdw11),
		.cdw12 = cpu_to_le32(request->cdw12),
		.cdw13 = cpu_to_le32(request->cdw13),
		.cdw14 = cpu_to_le32(request->cdw14),
		.cdw15 = cpu_to_le32(request->cdw15),
	} };
	int status;

	mutex_lock(&ctrl->function->lock);
	if (snvme_ctrl_live(ctrl->function) != ctrl)
		status = -ENODEV;
	else if (!is_allowed(ctrl, file, &cmd))
		status = -EPERM;
	else if (creates_queue(&cmd))
		status = send_with_ring(ctrl, &cmd, result);
	else if (request->data_len)
		status = send_with_data(ctrl, &cmd, data, request->data_len, result);
	else
		status = snvme_admin(ctrl, &cmd, result);
	mutex_unlock(&ctrl->function->lock);
	return status;
}

/* The two ioctls' structures differ only in their results, which come last. */
static_assert(offsetof(struct nvme_passthru_cmd, timeout_ms) ==
	      offsetof(struct nvme_passthru_cmd64, timeout_ms));

static int put_result(unsigned int cmd, void __user *arg, u64 result)
{
	struct nvme_passthru_cmd64 __user *wide = arg;
	struct nvme_passthru_cmd __user *narrow = arg;

	if (cmd == NVME_IOCTL_ADMIN64_CMD)
		return put_user(result, &wide->result);
	return put_user(lower_32_bits(result), &narrow->result);
}

/* As with the stock driver, a positive result is the NVMe status. */
static int admin_ioctl(struct snvme_ctrl *ctrl, struct snvme_file *file, unsigned int cmd,
		       void __user *arg)
{
	struct nvme_passthru_cmd request;
	u64 result = 0;
	void *data;
	int status;

	if (copy_from_user(&request, arg, sizeof(request)))
		return -EFAULT;
	if (request.flags || request.metadata_len || request.data_len > ctrl->max_transfer)
		return -EINVAL;
	data = vmemdup_user(u64_to_user_ptr(request.addr), request.data_len);
	if (IS_ERR(data))
		return PTR_ERR(data);
	status = send(ctrl, file, &request, data, &result);
	/* An odd opcode sends its data to the controller. */
	if (!status && !(request.opcode & 1) &&
	    copy_to_user(u64_to_user_ptr(request.addr), data, request.data_len))
		status = -EFAULT;
	kvfree(data);
	if (status >= 0 && put_result(cmd, arg, result))
		status = -EFAULT;
	return status;
}

/* Linux's admin ioctls on /dev/ssnvme<N>, under the rules of NVM_RAW_ADMIN_CMD. */
int snvme_file_admin(struct snvme_file *file, unsigned int cmd, void __user *arg)
{
	struct snvme_ctrl *ctrl;
	int status;

	mutex_lock(&file->function->lock);
	ctrl = snvme_ctrl_live(file->function);
	if (ctrl)
		get_device(&ctrl->dev);
	mutex_unlock(&file->function->lock);
	if (!ctrl)
		return -ENODEV;
	status = admin_ioctl(ctrl, file, cmd, arg);
	put_device(&ctrl->dev);
	return status;
}

long snvme_nvme_ioctl(struct snvme_ctrl *ctrl, unsigned int cmd, void __user *arg)
{
	if (cmd != NVME_IOCTL_ADMIN_CMD && cmd != NVME_IOCTL_ADMIN64_CMD && cmd != NVME_IOCTL_RESET)
		return -ENOTTY;
	if (!capable(CAP_SYS_ADMIN))
		return -EACCES;
	return cmd == NVME_IOCTL_RESET ? snvme_ctrl_reset(ctrl) : admin_ioctl(ctrl, NULL, cmd, arg);
}
