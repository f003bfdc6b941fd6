/* As much of libudev as cuFile uses. Whatever it asks about is one local NVMe drive with ext4. */
#include <stddef.h>
#include <string.h>

static const struct entry {
	const char *name, *value;
} properties[] = { { "DEVNAME", "/dev/nvme0n1" },
		   { "ID_FS_USAGE", "filesystem" },
		   { "ID_FS_TYPE", "ext4" },
		   { NULL, NULL } },
  attributes[] = { { "device/transport", "pcie" },
		   { "model", "stand-in" },
		   { "wwid", "eui.0000000000000001" },
		   { "queue/logical_block_size", "512" },
		   { NULL, NULL } };

const struct entry *udev_list_entry_get_by_name(const struct entry *each, const char *name)
{
	while (each && each->name && strcmp(each->name, name))
		each++;
	return each && each->name ? each : NULL;
}

const char *udev_list_entry_get_value(const struct entry *entry)
{
	return entry ? entry->value : NULL;
}

const char *udev_device_get_sysattr_value(void *device, const char *name)
{
	return udev_list_entry_get_value(udev_list_entry_get_by_name(device ? attributes : 0, name));
}

/* A device is the name of its subsystem. */
const char *udev_device_get_subsystem(const char *device)
{
	return device;
}

static int lists_disks;

int udev_enumerate_add_match_subsystem(void *list, const char *name)
{
	lists_disks = list && !strcmp(name, "block");
	return 0;
}

/* A search by property is for the PCI tree, in which this drive has no place. */
int udev_enumerate_add_match_property(void)
{
	return lists_disks = 0;
}

#define ALWAYS(name, result) const void *udev_##name(void) { return result; }

ALWAYS(new, "udev") ALWAYS(enumerate_new, "list") ALWAYS(enumerate_get_udev, "udev")
ALWAYS(device_new_from_devnum, "block") ALWAYS(device_new_from_subsystem_sysname, "block")
ALWAYS(device_get_sysname, "nvme0n1")
ALWAYS(device_get_properties_list_entry, properties)
ALWAYS(device_get_parent, NULL) ALWAYS(device_new_from_syspath, lists_disks ? "nvme" : NULL)
ALWAYS(list_entry_get_name, "/sys/block/nvme0n1") ALWAYS(list_entry_get_next, NULL)
ALWAYS(enumerate_scan_devices, NULL) ALWAYS(enumerate_get_list_entry, lists_disks ? "one" : NULL)
ALWAYS(unref, NULL) ALWAYS(device_unref, NULL) ALWAYS(enumerate_unref, NULL)
