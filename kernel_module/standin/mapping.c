// SPDX-License-Identifier: GPL-2.0
/* A block of the BAR in a process's address space. */
#include <linux/io.h>
#include <linux/mm.h>
#include <linux/mman.h>
#include <linux/sched/mm.h>

#include "probed.h"
#include "standin.h"

static void vma_open(struct vm_area_struct *vma)
{
	kref_get(&((struct standin_block *)vma->vm_private_data)->ref);
}

static void vma_close(struct vm_area_struct *vma)
{
	standin_block_put(vma->vm_private_data);
}

static const struct vm_operations_struct vma_ops = { .open = vma_open, .close = vma_close };

/* The block that the calling process has mapped over the whole range, unless it is revoked. */
struct standin_block *standin_block_at(u64 vaddr, u64 size, u64 *first)
{
	struct standin_block *block = NULL;
	struct vm_area_struct *vma;

	if (!current->mm)
		return NULL;
	mmap_read_lock(current->mm);
	vma = find_vma(current->mm, vaddr);
	if (vma && vma->vm_ops == &vma_ops && vaddr >= vma->vm_start &&
	    size <= vma->vm_end - vaddr) {
		u64 offset = PFN_PHYS(vma->vm_pgoff) + vaddr - vma->vm_start;

		block = vma->vm_private_data;
		*first = (offset - block->offset) / STANDIN_PAGE_SIZE;
		if (block->revoked || offset % STANDIN_PAGE_SIZE)
			block = NULL;
		else
			kref_get(&block->ref);
	}
	mmap_read_unlock(current->mm);
	return block;
}

int standin_mmap(struct file *filp, struct vm_area_struct *vma)
{
	struct standin_block *block = standin_block_find(filp, PFN_PHYS(vma->vm_pgoff), false);
	unsigned long length = vma->vm_end - vma->vm_start;
	int error;

	if (!block)
		return -EINVAL;
	vma->vm_page_prot = pgprot_noncached(vma->vm_page_prot);
	error = length <= block->size && (vma->vm_flags & VM_SHARED) ? 0 : -EINVAL;
	for (unsigned long at = 0; !error && at < length; at += STANDIN_PAGE_SIZE)
		error = io_remap_pfn_range(
			vma, vma->vm_start + at,
			PHYS_PFN(standin_block_page(block, at / STANDIN_PAGE_SIZE)),
			min_t(unsigned long, length - at, STANDIN_PAGE_SIZE), vma->vm_page_prot);
	if (error) {
		standin_block_put(block);
		return error;
	}
	vma->vm_private_data = block;
	vma->vm_ops = &vma_ops;
	return 0;
}

unsigned long standin_place(struct file *filp, unsigned long hint, unsigned long length,
			    unsigned long pgoff, unsigned long flags)
{
	unsigned long address;

	if (flags & MAP_FIXED)
		return hint % STANDIN_PAGE_SIZE ? -EINVAL : hint;
	length += STANDIN_PAGE_SIZE;
#if defined(HAVE_UNMAPPED_AREA_IN_MM)
	address = current->mm->get_unmapped_area(filp, 0, length, 0, flags);
#elif defined(HAVE_UNMAPPED_AREA_OF_MM)
	address = mm_get_unmapped_area(current->mm, filp, 0, length, 0, flags);
#else
	address = mm_get_unmapped_area(filp, 0, length, 0, flags);
#endif
	return IS_ERR_VALUE(address) ? address : round_up(address, STANDIN_PAGE_SIZE);
}
