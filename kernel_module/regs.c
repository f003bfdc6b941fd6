// SPDX-License-Identifier: GPL-2.0
/* Enabling, disabling and shutting down a controller through its registers. */
#include <linux/delay.h>
#include <linux/io-64-nonatomic-lo-hi.h>
#include <linux/jiffies.h>

#include "ctrl.h"

#define ABSENT U32_MAX /* what a read returns when the function does not answer */
#define MIN_SHUTDOWN_MS 10000U
#define MAX_SHUTDOWN_MS 120000U

static int wait_status(struct snvme_ctrl *ctrl, u32 mask, u32 wanted, unsigned int ms,
		       const char *step)
{
	unsigned long deadline = jiffies + msecs_to_jiffies(ms);
	bool late;
	u32 status;

	do {
		late = time_after(jiffies, deadline);
		status = readl(ctrl->bar + NVME_REG_CSTS);
		if (status == ABSENT)
			return -ENODEV;
		if ((status & mask) == wanted)
			return 0;
		usleep_range(500, 2000);
	} while (!late);
	dev_err(&ctrl->dev, "%s did not finish in %u ms (CSTS %#x)\n", step, ms, status);
	return -ETIMEDOUT;
}

static unsigned int ready_ms(struct snvme_ctrl *ctrl)
{
	return (NVME_CAP_TIMEOUT(ctrl->cap) + 1) * 500;
}

bool snvme_regs_ready(struct snvme_ctrl *ctrl)
{
	return (readl(ctrl->bar + NVME_REG_CSTS) & (NVME_CSTS_RDY | NVME_CSTS_CFS)) ==
	       NVME_CSTS_RDY;
}

int snvme_regs_enable(struct snvme_ctrl *ctrl)
{
	/* The fields left at zero mean 4 KiB pages, the NVM command set and round robin. */
	u32 config = NVME_CC_IOSQES | NVME_CC_IOCQES;
	u32 last = ctrl->admin->depth - 1;

	writel(last << 16 | last, ctrl->bar + NVME_REG_AQA);
	lo_hi_writeq(ctrl->admin->sq_bus, ctrl->bar + NVME_REG_ASQ);
	lo_hi_writeq(ctrl->admin->cq_bus, ctrl->bar + NVME_REG_ACQ);
	writel(config, ctrl->bar + NVME_REG_CC);
	writel(config | NVME_CC_ENABLE, ctrl->bar + NVME_REG_CC);
	return wait_status(ctrl, NVME_CSTS_RDY, NVME_CSTS_RDY, ready_ms(ctrl), "enabling");
}

int snvme_regs_disable(struct snvme_ctrl *ctrl)
{
	u32 config = readl(ctrl->bar + NVME_REG_CC);

	if (config == ABSENT)
		return -ENODEV;
	writel(config & ~(NVME_CC_ENABLE | NVME_CC_SHN_MASK), ctrl->bar + NVME_REG_CC);
	return wait_status(ctrl, NVME_CSTS_RDY, 0, ready_ms(ctrl), "disabling");
}

int snvme_regs_shutdown(struct snvme_ctrl *ctrl)
{
	u32 config = readl(ctrl->bar + NVME_REG_CC) & ~NVME_CC_SHN_MASK;
	u32 stated_ms = le32_to_cpu(ctrl->id->rtd3e) / 1000;

	writel(config | NVME_CC_SHN_NORMAL, ctrl->bar + NVME_REG_CC);
	return wait_status(ctrl, NVME_CSTS_SHST_MASK, NVME_CSTS_SHST_CMPLT,
			   clamp(stated_ms, MIN_SHUTDOWN_MS, MAX_SHUTDOWN_MS), "shutdown");
}
