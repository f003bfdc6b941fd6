// SPDX-License-Identifier: GPL-2.0
/* The queue-group ioctls. Callers hold file->serial, or are closing the file. */
#include <linux/idr.h>
#include <linux/slab.h>
#include <linux/uaccess.h>

#include "ctrl.h"

static DEFINE_IDA(group_ids);

struct ring {
	struct snvme_map *map;
	size_t bytes;
};

/* One ADD_USER_QUEUE call; too large for the stack. */
struct addition {
	struct nvm_ioctl_add_user_queue request;
	struct ring rings[2 * NVM_MAX_QUEUES_PER_GROUP]; /* SQ, CQ, SQ, ... */
};

int snvme_group_create(struct snvme_file *file, void __user *arg)
{
	struct nvm_ioctl_queue_group request;
	int id;

	if (copy_from_user(&request, arg, sizeof(request)))
		return -EFAULT;
	if (request.flags || memchr_inv(request.reserved, 0, sizeof(request.reserved)))
		return -EINVAL;
	if (file->group_id)
		return -EBUSY;
	id = ida_alloc_min(&group_ids, 1, GFP_KERNEL);
	if (id < 0)
		return id;
	request.group_id = id;
	request.max_queues = NVM_MAX_QUEUES_PER_GROUP;
	if (copy_to_user(arg, &request, sizeof(request))) {
		ida_free(&group_ids, id);
		return -EFAULT;
	}
	file->group_id = id;
	return 0;
}

int snvme_group_destroy(struct snvme_file *file, u32 id)
{
	LIST_HEAD(dead);

	if (!id)
		return -EINVAL;
	if (id != file->group_id)
		return -ENOENT;
	mutex_lock(&file->function->lock);
	snvme_userq_drop(file, 0);
	snvme_maps_detach(file, true, &dead);
	mutex_unlock(&file->function->lock);
	snvme_maps_free(&dead);
	file->group_id = 0;
	ida_free(&group_ids, id);
	return 0;
}

static int check_request(const struct nvm_ioctl_add_user_queue *request)
{
	const struct nvm_user_queue_pair_in *pairs = request->pairs;

	if (request->flags || memchr_inv(request->reserved, 0, sizeof(request->reserved)) ||
	    !request->nr_pairs || request->nr_pairs > NVM_MAX_QUEUES_PER_GROUP)
		return -EINVAL;
	for (unsigned int i = 0; i < request->nr_pairs; i++) {
		if (!pairs[i].sq_vaddr || !pairs[i].cq_vaddr ||
		    pairs[i].sq_vaddr == pairs[i].cq_vaddr)
			return -EINVAL;
		for (unsigned int j = 0; j < i; j++)
			if (pairs[i].sq_vaddr == pairs[j].sq_vaddr ||
			    pairs[i].cq_vaddr == pairs[j].cq_vaddr)
				return -EINVAL;
	}
	return 0;
}

static int find_rings(struct snvme_file *file, struct addition *add, unsigned int depth)
{
	for (unsigned int i = 0; i < add->request.nr_pairs; i++) {
		const struct nvm_user_queue_pair_in *pair = &add->request.pairs[i];
		struct ring *sq = &add->rings[2 * i], *cq = sq + 1;

		sq->map = snvme_ring_find(file, pair->sq_vaddr, NVM_MAP_KIND_RING_SQ);
		cq->map = snvme_ring_find(file, pair->cq_vaddr, NVM_MAP_KIND_RING_CQ);
		if (!sq->map || !cq->map)
			return -ENOENT;
		sq->bytes = depth * SNVME_SQE_SIZE;
		cq->bytes = depth * SNVME_CQE_SIZE;
	}
	return 0;
}

static bool under_live_queue(struct snvme_ctrl *ctrl, const struct ring *ring)
{
	size_t sq_bytes = ctrl->depth * SNVME_SQE_SIZE, cq_bytes = ctrl->depth * SNVME_CQE_SIZE;
	struct snvme_userq *queue;
	struct snvme_file *file;

	list_for_each_entry(file, &ctrl->function->files, link)
		list_for_each_entry(queue, &file->queues, link)
			if (queue->sq &&
			    (snvme_rings_overlap(ring->map, ring->bytes, queue->sq, sq_bytes) ||
			     snvme_rings_overlap(ring->map, ring->bytes, queue->cq, cq_bytes)))
				return true;
	return false;
}

/* The controller is told only where a ring starts, and will use all that follows. */
static int check_rings(struct snvme_ctrl *ctrl, const struct addition *add)
{
	const struct ring *end = add->rings + 2 * add->request.nr_pairs;

	for (const struct ring *ring = add->rings; ring < end; ring++) {
		if (!snvme_ring_fits(ring->map, ring->bytes) ||
		    !snvme_ring_is_contiguous(ring->map, ring->bytes))
			return -EINVAL;
		for (const struct ring *other = add->rings; other < ring; other++)
			if (snvme_rings_overlap(ring->map, ring->bytes, other->map, other->bytes))
				return -EINVAL;
		if (under_live_queue(ctrl, ring))
			return -EBUSY;
		cond_resched();
	}
	return 0;
}

static int add_locked(struct snvme_file *file, struct addition *add)
{
	struct snvme_ctrl *ctrl = snvme_ctrl_live(file->function);
	unsigned int count = add->request.nr_pairs, before = file->nr_queues;
	int error;

	if (!ctrl)
		return -ENODEV;
	if (!file->group_id || add->request.group_id != file->group_id)
		return -ENOENT;
	if (before + count > NVM_MAX_QUEUES_PER_GROUP)
		return -EBUSY;
	error = find_rings(file, add, ctrl->depth) ?: snvme_qids_available(ctrl, count) ?:
		check_rings(ctrl, add);
	if (error)
		return error;

	for (unsigned int i = 0; i < count; i++) {
		struct nvm_user_queue_pair_out *out = &add->request.out_pairs[i];
		int qid = snvme_userq_add(file, add->rings[2 * i].map, add->rings[2 * i + 1].map);

		if (qid < 0) {
			snvme_userq_drop(file, before);
			return qid;
		}
		out->qid = qid;
		out->sq_doorbell_offset = snvme_doorbell(ctrl, qid, false);
		out->cq_doorbell_offset = snvme_doorbell(ctrl, qid, true);
	}
	return 0;
}

static int add_and_reply(struct snvme_file *file, struct addition *add, void __user *arg)
{
	int error;

	mutex_lock(&file->function->lock);
	error = add_locked(file, add);
	mutex_unlock(&file->function->lock);
	if (error || !copy_to_user(arg, &add->request, sizeof(add->request)))
		return error;

	/* An unbind may have dropped them all meanwhile. */
	mutex_lock(&file->function->lock);
	if (file->nr_queues)
		snvme_userq_drop(file, file->nr_queues - add->request.nr_pairs);
	mutex_unlock(&file->function->lock);
	return -EFAULT;
}

int snvme_group_add_queues(struct snvme_file *file, void __user *arg)
{
	struct addition *add = kmalloc(sizeof(*add), GFP_KERNEL);
	int error;

	if (!add)
		return -ENOMEM;
	if (copy_from_user(&add->request, arg, sizeof(add->request)))
		error = -EFAULT;
	else
		error = check_request(&add->request) ?: add_and_reply(file, add, arg);
	kfree(add);
	return error;
}
