/* Preloaded, it answers NVMe admin commands from the files in $PAGES: OPCODE-SELECTOR-UUIDINDEX. */
#define _GNU_SOURCE
#include <linux/nvme_ioctl.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define INVALID_FIELD 0x4002

static int answer(struct nvme_passthru_cmd *cmd)
{
	char path[4096];
	FILE *file;

	snprintf(path, sizeof(path), "%s/%02x-%02x-%u", getenv("PAGES"), cmd->opcode,
		 cmd->cdw10 & 0xff, cmd->cdw14 & 0x7f);
	file = fopen(path, "rb");
	if (!file)
		return INVALID_FIELD;
	fseek(file, cmd->cdw12, SEEK_SET);
	fread((void *)(uintptr_t)cmd->addr, 1, cmd->data_len, file);
	fclose(file);
	return 0;
}

int ioctl(int fd, unsigned long request, ...)
{
	va_list rest;
	void *arg;

	va_start(rest, request);
	arg = va_arg(rest, void *);
	va_end(rest);
	if ((unsigned int)request == NVME_IOCTL_ADMIN_CMD)
		return answer(arg);
	return syscall(SYS_ioctl, fd, request, arg);
}
