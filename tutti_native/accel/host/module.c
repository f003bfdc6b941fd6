/*
 * Modules. TUTTI_SHARED variables are statics, so each running block needs its own loaded copy.
 * The dynamic loader tells copies apart only if they are different files: hence the memfds.
 */
#include "internal.h"

#include <dlfcn.h>
#include <elf.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

struct host_module {
	pthread_mutex_t lock;
	struct host_copy *idle;
	struct host_function *functions;
	size_t size;
	char image[];
};

static struct host_copy *load_copy(hostModule_t module)
{
	struct host_copy *copy = calloc(1, sizeof(*copy));
	char path[40];

	if (!copy)
		return NULL;
	copy->file = memfd_create("tutti-kernel", MFD_CLOEXEC);
	if (copy->file < 0)
		goto free_copy;
	if (write(copy->file, module->image, module->size) != (ssize_t)module->size)
		goto close_file;
	snprintf(path, sizeof(path), "/proc/self/fd/%d", copy->file);
	copy->library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
	if (copy->library)
		return copy;
close_file:
	close(copy->file);
free_copy:
	free(copy);
	return NULL;
}

static void unload_copy(struct host_copy *copy)
{
	char path[40];

	dlclose(copy->library);
	/* If the loader kept it, its name must stay taken, or a later module would get this one. */
	snprintf(path, sizeof(path), "/proc/self/fd/%d", copy->file);
	if (!dlopen(path, RTLD_NOW | RTLD_NOLOAD))
		close(copy->file);
	free(copy);
}

struct host_copy *host_borrow_copy(hostModule_t module)
{
	pthread_mutex_lock(&module->lock);
	struct host_copy *copy = module->idle;
	if (copy)
		module->idle = copy->next;
	pthread_mutex_unlock(&module->lock);
	return copy ? copy : load_copy(module);
}

void host_return_copy(hostModule_t module, struct host_copy *copy)
{
	pthread_mutex_lock(&module->lock);
	copy->next = module->idle;
	module->idle = copy;
	pthread_mutex_unlock(&module->lock);
}

hostError_t hostModuleLoadData(hostModule_t *loaded, const void *image)
{
	const Elf64_Ehdr *header = image;

	if (!loaded || !image)
		return hostErrorInvalidValue;
	if (strncmp(image, ELFMAG, SELFMAG))
		return hostErrorInvalidImage;
	/* Linkers put the section headers last. */
	size_t size = header->e_shoff + (size_t)header->e_shnum * header->e_shentsize;
	hostModule_t module = calloc(1, sizeof(*module) + size);
	if (!module)
		return hostErrorMemoryAllocation;
	pthread_mutex_init(&module->lock, NULL);
	module->size = size;
	memcpy(module->image, image, size);
	module->idle = load_copy(module);
	if (!module->idle) {
		free(module);
		return hostErrorInvalidImage;
	}
	*loaded = module;
	return hostSuccess;
}

hostError_t hostModuleLoad(hostModule_t *module, const char *path)
{
	FILE *file = path ? fopen(path, "rbe") : NULL;
	struct stat status;
	void *image = MAP_FAILED;

	if (!file)
		return hostErrorInvalidValue;
	if (!fstat(fileno(file), &status))
		image = mmap(NULL, status.st_size, PROT_READ, MAP_PRIVATE, fileno(file), 0);
	fclose(file);
	if (image == MAP_FAILED)
		return hostErrorInvalidImage;
	hostError_t error = hostModuleLoadData(module, image);
	munmap(image, status.st_size);
	return error;
}

hostError_t hostModuleUnload(hostModule_t module)
{
	if (!module)
		return hostErrorInvalidValue;
	if (hostDeviceSynchronize())
		return hostErrorTimeout;
	for (struct host_copy *copy; (copy = module->idle); unload_copy(copy))
		module->idle = copy->next;
	for (struct host_function *function; (function = module->functions); free(function))
		module->functions = function->next;
	pthread_mutex_destroy(&module->lock);
	free(module);
	return hostSuccess;
}

hostError_t hostModuleGetFunction(hostFunction_t *found, hostModule_t module, const char *name)
{
	static const char prefix[] = "tutti_kernel_";

	if (!found || !module || !name)
		return hostErrorInvalidValue;
	hostFunction_t function = calloc(1, sizeof(*function) + sizeof(prefix) + strlen(name));
	struct host_copy *copy = function ? host_borrow_copy(module) : NULL;
	if (!copy) {
		free(function);
		return hostErrorMemoryAllocation;
	}
	strcat(strcpy(function->symbol, prefix), name);
	function->module = module;
	function->kernel = dlsym(copy->library, function->symbol);
	host_return_copy(module, copy);
	if (!function->kernel) {
		free(function);
		return hostErrorInvalidValue;
	}
	pthread_mutex_lock(&module->lock);
	function->next = module->functions;
	*found = module->functions = function;
	pthread_mutex_unlock(&module->lock);
	return hostSuccess;
}

hostError_t hostFuncGetParamInfo(hostFunction_t function, size_t index, size_t *offset,
				 size_t *size)
{
	if (!function || !offset || !size || index >= function->kernel->parameter_count)
		return hostErrorInvalidValue;
	*offset = 0;
	for (size_t before = 0; before < index; before++)
		*offset += function->kernel->parameter_sizes[before];
	*size = function->kernel->parameter_sizes[index];
	return hostSuccess;
}
