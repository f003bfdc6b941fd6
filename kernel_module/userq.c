// SPDX-License-Identifier: GPL-2.0
/* User queues on the controller. A queue lets go of its rings only when DMA to them has ended. */
#include <linux/sched.h>
#include <linux/slab.h>

#include "ctrl.h"

/* Returns the qid. The caller has checked that the controller is live and has one free. */
int snvme_userq_add(struct snvme_file *file, struct snvme_map *sq, struct snvme_map *cq)
{
	struct snvme_ctrl *ctrl = file->function->ctrl;
	struct snvme_userq *queue = kzalloc(sizeof(*queue), GFP_NOIO);
	int error;

	if (!queue)
		return -ENOMEM;
	queue->qid = snvme_qid_take(ctrl);
	error = snvme_create_pair(ctrl, queue->qid, ctrl->depth, sq->bus[0], cq->bus[0], -1);
	if (error) {
		snvme_qid_return(ctrl, queue->qid);
		kfree(queue);
		return error;
	}
	queue->sq = sq;
	queue->cq = cq;
	list_add(&queue->link, &file->queues);
	file->nr_queues++;
	return queue->qid;
}

static void stop(struct snvme_ctrl *ctrl, struct snvme_userq *queue)
{
	if (queue->sq && snvme_delete_pair(ctrl, queue->qid))
		snvme_ctrl_halt(ctrl);
	queue->sq = queue->cq = NULL;
}

/* Deletes the file's newest queues until @keep are left. */
void snvme_userq_drop(struct snvme_file *file, unsigned int keep)
{
	struct snvme_ctrl *ctrl = file->function->ctrl;
	struct snvme_userq *queue;

	for (; file->nr_queues > keep; file->nr_queues--) {
		queue = list_first_entry(&file->queues, struct snvme_userq, link);
		stop(ctrl, queue);
		snvme_qid_return(ctrl, queue->qid);
		list_del(&queue->link);
		kfree(queue);
	}
}

/* The controller has been disabled. */
void snvme_userq_all_stopped(struct snvme_function *function)
{
	struct snvme_userq *queue;
	struct snvme_file *file;

	list_for_each_entry(file, &function->files, link)
		list_for_each_entry(queue, &file->queues, link)
			queue->sq = queue->cq = NULL;
}

/*
 * Commands never pass through the module, and a bus address works on any queue. So unless @map
 * was declared to be a ring, every queue of its file or its process may be moving data to it.
 */
static bool may_use(struct snvme_file *file, struct snvme_userq *queue, struct snvme_map *map)
{
	if (map->kind == NVM_MAP_KIND_RING_SQ || map->kind == NVM_MAP_KIND_RING_CQ)
		return queue->sq == map || queue->cq == map;
	return file == map->file || queue->sq->tgid == map->tgid;
}

static void stop_users(struct snvme_map *map, const char *why)
{
	struct snvme_function *function = map->file->function;
	struct snvme_userq *queue;
	struct snvme_file *file;

	list_for_each_entry(file, &function->files, link) {
		list_for_each_entry(queue, &file->queues, link) {
			if (!queue->sq || !may_use(file, queue, map))
				continue;
			dev_notice_ratelimited(&function->ctrl->dev, "queue %u stops: %s\n",
					       queue->qid, why);
			stop(function->ctrl, queue);
		}
	}
}

/* The GPU driver wants @map back. */
void snvme_userq_take_back(struct snvme_map *map)
{
	struct snvme_function *function = map->file->function;

	mutex_lock(&function->lock);
	map->revoked = true;
	stop_users(map, "GPU memory was freed while mapped");
	mutex_unlock(&function->lock);
}

/* A dying process cannot choose which of its files closes first. */
void snvme_userq_closing(struct snvme_file *file)
{
	struct snvme_map *map;

	if (current->flags & PF_EXITING)
		list_for_each_entry(map, &file->maps, link)
			if (map->tgid == current->tgid)
				stop_users(map, "its process has ended");
}
