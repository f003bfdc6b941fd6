# SPDX-License-Identifier: GPL-2.0
# A build by hand: make [KDIR=kernel headers]
KDIR ?= /lib/modules/$(shell uname -r)/build

.PHONY: modules clean
modules clean:
	$(MAKE) -C $(KDIR) M=$(CURDIR) $@
